#ifndef ZOOPARITY_SERVER_API_QUEUE_RUNNER_H_
#define ZOOPARITY_SERVER_API_QUEUE_RUNNER_H_

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <utility>

#include "server/access/request_policy.h"
#include "server/fleet/fleet.h"
#include "server/runs/run_queue.h"
#include "server/workflows/runner.h"

namespace zooparity {

// Whether work should stop. It is polled, since gRPC tells a handler in no other way.
using StopCheck = std::function<bool()>;

// How long a stop may go unnoticed, and the least time between two messages about progress.
inline constexpr std::chrono::milliseconds kPollInterval(250);

// Runs a workflow's requests in the server's own queue, as if a client had submitted each. It waits
// for room in a full queue. Its only Unavailable error says that the server is stopping.
class QueueRunner final : public Runner {
 public:
  // All must outlive the runner.
  struct Target {
    // Under the policy.
    absl::StatusOr<v1::Run> Submit(const v1::SubmitRunRequest& submission) const;

    RunStore& store;
    RunQueue& runs;
    const RequestPolicy& policy;
    // Null if there is none.
    const fleet::Fleet* fleet;
  };

  struct Hooks {
    // From then on it cancels the runs that it has begun, and begins no others.
    StopCheck is_stopped;
    // The error of a request that is left without a report by that.
    std::string stopped = "the client went away";
    std::function<void(const v1::Run&)> on_change = [](const v1::Run& /*run*/) {};
  };

  QueueRunner(const Target& target, Hooks hooks) : target_(target), hooks_(std::move(hooks)) {}

  RunResult Run(const v1::Comparison& request, const std::string& request_id) override;
  int Lookahead() override;
  void Begin(const v1::Comparison& request, const std::string& request_id) override;
  void Refuse(const v1::Comparison& request, const std::string& reason) override;

 private:
  absl::StatusOr<v1::Run> Submit(const v1::Comparison& request, const std::string& request_id);
  absl::StatusOr<v1::Run> AwaitEnd(v1::Run run);

  const Target target_;
  const Hooks hooks_;
  // What Begin met, by request id. Submitting such a request again would record it twice.
  std::map<std::string, absl::Status> refused_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_QUEUE_RUNNER_H_
