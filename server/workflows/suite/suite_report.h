#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_REPORT_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_REPORT_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

inline constexpr const char* kSuiteStopped = "the suite was stopped before this case ended";

// The report of a suite whose first cases have `ended`. Each of the others has no verdict, for the
// reason `unended`. It took from `started` to `now`.
v1::SuiteReport ReportOfSuite(const v1::Suite& suite, std::span<const v1::EndedCase> ended,
                              const std::string& unended,
                              const google::protobuf::Timestamp& started,
                              const google::protobuf::Timestamp& now);

// The report of a suite that could not begin. Its one case gives the reason.
v1::SuiteReport UnbegunSuite(const std::string& name, const absl::Status& error);

// With its JUnit, Markdown and text.
v1::SuiteResult ResultOfSuite(v1::SuiteReport report);

// OK if the suite has passed its gate. See RunSuite in service.proto.
absl::Status GateStatusOf(const v1::SuiteRun& suite);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_REPORT_H_
