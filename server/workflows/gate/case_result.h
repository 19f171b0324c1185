#ifndef ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_
#define ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity::cli {

inline constexpr int kSuiteFormatVersion = 1;

// The client's part of the gate. The server decides, in Report.gate; this sends it the baseline,
// and sorts the findings against that.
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

// "pass", "no verdict", "over budget".
std::string WordFor(v1::Outcome outcome);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_GATE_CASE_RESULT_H_
