#include "server/api/queue_runner.h"

#include <algorithm>
#include <thread>

#include "core/base/status_macros.h"

namespace zooparity {
namespace {

v1::SubmitRunRequest SubmissionOf(const v1::Comparison& request, const std::string& request_id) {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  submission.set_request_id(request_id);
  return submission;
}

bool IsStopping(const absl::Status& status) {
  return absl::IsUnavailable(status) && status.message() == kServerStopping;
}

}  // namespace

absl::StatusOr<v1::Run> QueueRunner::Target::Submit(const v1::SubmitRunRequest& submission) const {
  RETURN_IF_ERROR(policy.Check(submission));
  return runs.Submit(submission, policy.Tracks(submission.comparison()));
}

RunResult QueueRunner::Run(const v1::Comparison& request, const std::string& request_id) {
  absl::StatusOr<v1::Run> run = Submit(request, request_id);
  if (run.ok()) run = AwaitEnd(*std::move(run));
  const absl::Status finished = run.ok() ? CheckHasReport(*run) : run.status();
  if (finished.ok()) return {run, target_.runs.GetReport(run->run_id())};
  if (IsStopping(finished)) return {run, finished};
  return {run, hooks_.is_stopped() ? absl::AbortedError(hooks_.stopped) : finished};
}

absl::StatusOr<v1::Run> QueueRunner::Submit(const v1::Comparison& request,
                                            const std::string& request_id) {
  if (const auto refused = refused_.extract(request_id)) return refused.mapped();
  const v1::SubmitRunRequest submission = SubmissionOf(request, request_id);
  while (!hooks_.is_stopped()) {
    absl::StatusOr<v1::Run> run = target_.Submit(submission);
    const absl::Status& error = run.status();
    // No client is there to send a dropped upload again, and the request is not to blame.
    if (absl::IsNotFound(error)) Refuse(request, std::string(error.message()));
    if (absl::IsNotFound(error) || (absl::IsUnavailable(error) && !IsStopping(error)))
      return absl::FailedPreconditionError(error.message());
    if (!IsQueueFull(error)) return run;
    std::this_thread::sleep_for(kPollInterval);
  }
  // It may have been begun ahead of its turn, or by an earlier server.
  const absl::StatusOr<v1::Run> earlier = target_.store.tables().LoadByRequestId(request_id);
  if (earlier.ok()) return target_.Submit(submission);
  if (!target_.runs.is_open()) return absl::UnavailableError(kServerStopping);
  // Or the gauges would go on showing the case's last pass.
  Refuse(request, hooks_.stopped);
  return absl::AbortedError(hooks_.stopped);
}

absl::StatusOr<v1::Run> QueueRunner::AwaitEnd(v1::Run run) {
  while (!run.has_ended()) {
    if (hooks_.is_stopped()) return target_.runs.Cancel(run.run_id());
    hooks_.on_change(run);
    ASSIGN_OR_RETURN(run, target_.runs.AwaitChange(run, kPollInterval));
  }
  return run;
}

// Enough that one slow run leaves no slot of a fleet idle.
int QueueRunner::Lookahead() {
  // Half of what a server without --state keeps.
  constexpr int kMost = RunStore::kRetentionInMemory.runs / 2;
  if (target_.fleet == nullptr) return 0;
  int slots = 0;
  const v1::ListHostsResponse fleet = target_.fleet->ListHosts();
  for (const v1::Host& host : fleet.hosts()) slots += host.up() ? host.slots() : 0;
  return std::min(4 * slots, kMost);
}

void QueueRunner::Begin(const v1::Comparison& request, const std::string& request_id) {
  const v1::SubmitRunRequest submission = SubmissionOf(request, request_id);
  if (hooks_.is_stopped()) return;
  if (const absl::Status error = target_.Submit(submission).status();
      IsRefusal(error) && !absl::IsNotFound(error))
    refused_[request_id] = error;
}

void QueueRunner::Refuse(const v1::Comparison& request, const std::string& reason) {
  v1::SubmitRunRequest submission = SubmissionOf(request, /*request_id=*/"");
  submission.set_refusal(reason);
  target_.Submit(submission).IgnoreError();
}

}  // namespace zooparity
