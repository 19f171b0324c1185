#ifndef ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_
#define ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity {

inline constexpr int kSuiteFormatVersion = 1;

// The part of the gate that spans runs. Each run's own gate is decided in Report.gate; this adds
// the baseline to the request, and afterwards sorts the findings against that baseline.
struct Gate {
  std::optional<v1::SuiteReport> baseline;
  // The findings that the baseline has too are tolerated.
  bool fail_on_new = false;
  // For the commands that repeat a case.
  std::string server;

  // With `fail_on_new`, gives the request the findings that its case has in the baseline.
  void AddBaseline(v1::Comparison& request) const;

  // An error in place of the report gives a case that was refused or has no verdict.
  v1::CaseResult Judge(const v1::Comparison& asked, const absl::StatusOr<v1::Report>& report) const;
};

// A report with no case yet.
v1::SuiteReport BeginSuiteReport(const std::string& suite);
// Sets its outcome from its cases'.
void Conclude(v1::SuiteReport& report);

// A single comparison as a suite, for JUnit and Markdown.
v1::SuiteReport SuiteOfOne(const v1::CaseResult& result);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_
