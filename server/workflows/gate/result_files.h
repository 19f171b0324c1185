#ifndef ZOOPARITY_SERVER_WORKFLOWS_GATE_RESULT_FILES_H_
#define ZOOPARITY_SERVER_WORKFLOWS_GATE_RESULT_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

// What --json wrote, read back. Each refuses a later format, and a file that is not whole.

namespace zooparity {

absl::StatusOr<v1::Report> ReadReport(const std::string& path);

// Takes one run's report too, as a suite of one case.
absl::StatusOr<v1::SuiteReport> ReadSuiteReport(const std::string& path);

// Checks a suite's report that came from outside, and adds what earlier releases left out.
absl::Status CompleteSuiteReport(v1::SuiteReport& suite);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_GATE_RESULT_FILES_H_
