#ifndef ZOOPARITY_SERVER_WORKFLOWS_RUNNER_H_
#define ZOOPARITY_SERVER_WORKFLOWS_RUNNER_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// What came of one request.
struct RunResult {
  // An error if the request was not accepted, or its run was lost sight of.
  absl::StatusOr<v1::Run> run;
  // If there is no report, the error says why.
  absl::StatusOr<v1::Report> report;
};

// Runs requests for a workflow, which does not know where they run. A workflow calls it from one
// thread, and prints nothing itself.
class Runner {
 public:
  virtual ~Runner() = default;

  // Returns once the run has ended. The same `request_id` again gives the same run, as in
  // SubmitRunRequest; an empty one always starts a new run.
  virtual RunResult Run(const v1::Comparison& request, const std::string& request_id) = 0;

  // How many requests it pays to have begun at a time. 0 if they run one by one.
  virtual int Lookahead() { return 0; }

  // Submits a request ahead of its turn, for Run to find by its id. An error is left for Run to
  // meet.
  virtual void Begin(const v1::Comparison& /*request*/, const std::string& /*request_id*/) {}

  // Tells of a request that cannot be run, as SubmitRunRequest.refusal does.
  virtual void Refuse(const v1::Comparison& /*request*/, const std::string& /*reason*/) {}
};

inline constexpr size_t kLongestRequestId = 512;

std::string NewRequestId();

// OK for a finished run. Otherwise the error for RunResult::report.
absl::Status CheckHasReport(const v1::Run& run);

// Whether an error blames the request, its files or its sender, and not the service.
bool IsRefusal(const absl::Status& error);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_RUNNER_H_
