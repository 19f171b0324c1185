#include "server/engine/sides/running_judge.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/plan/memory.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// The judge reports after each operation, and is not under test, so --timeout does not apply.
constexpr ChildProcess::Seconds kPatience(3600);

// Starting a GPU and planning its work take as long as the CPU does over about this much.
constexpr double kFewestBytesForGpu = 256 << 20;

bool IsWorthAGpu(const Job& job) {
  return RecordingBytes(job.sides[0].program) * job.request.steps() * job.request.seeds() >=
         kFewestBytesForGpu;
}

}  // namespace

RunningJudge::RunningJudge(const Job& job, WorkerPool& pool, std::stop_token stop,
                           Announce announce, v1::Report& report)
    : job_(job),
      pool_(pool),
      stop_(std::move(stop)),
      announce_(std::move(announce)),
      report_(report) {}

absl::Status RunningJudge::Start(std::optional<int> gpu) {
  ASSIGN_OR_RETURN(judge_, pool_.TakeJudge());
  const std::string& place = job_.request.judge();
  if (place == kJudgeOnCpu || (place != kJudgeOnGpu && !(gpu && IsWorthAGpu(job_))))
    return absl::OkStatus();
  gpu_ = Gpu::kInUse;
  wire::JudgeRequest request;
  request.mutable_use_gpu()->set_gpu(gpu.value_or(0));
  request.mutable_use_gpu()->set_is_optional(place != kJudgeOnGpu);
  return Ask(request).status();
}

absl::Status RunningJudge::Open(const Inputs& inputs,
                                const std::vector<const RunningSide*>& recordings) {
  wire::JudgeRequest request;
  wire::JudgeRequest::Open& open = *request.mutable_open();
  *open.mutable_inputs() = inputs.recording().manifest();
  open.set_sides(static_cast<int>(job_.sides.size()));
  open.set_in_full(job_.request.full_audit());
  open.set_strict_sums(job_.request.strict_sums());
  std::vector<int> fds = {inputs.fd()};
  for (const RunningSide* side : recordings) {
    *open.add_recordings() = side->manifest();
    fds.push_back(side->fd());
  }
  return Call(request, "opening the recordings", fds).status();
}

absl::StatusOr<wire::Reply> RunningJudge::Call(const wire::JudgeRequest& request,
                                               const std::string& activity,
                                               std::span<const int> fds) {
  if (judge_.process) announce_(activity, 0, 0);
  return Ask(
      request, [&](const v1::Progress& part) { announce_(activity, part.done(), part.total()); },
      fds);
}

void RunningJudge::Preview(const wire::JudgeRequest::Judge& windows) {
  wire::JudgeRequest request;
  *request.mutable_preview() = windows;
  if (gpu_ == Gpu::kInUse) Ask(request).IgnoreError();
}

absl::StatusOr<wire::Reply> RunningJudge::Ask(
    const wire::JudgeRequest& request, const std::function<void(const v1::Progress&)>& on_progress,
    std::span<const int> fds) {
  if (!judge_.process) return failure_;
  const ChildProcess::Watch watch{
      .stop = stop_,
      .is_hung = [](ChildProcess::Seconds silence) { return silence > kPatience; },
      .on_progress = on_progress};
  absl::StatusOr<wire::Reply> reply = judge_.process->Call(request, watch, fds);
  if (reply.ok() && reply->gpu_failure().empty()) return reply;
  // Whoever asks for a GPU is told at once that there is none. A run that has begun goes on.
  const bool is_refusal =
      job_.request.judge() == kJudgeOnGpu && (request.has_use_gpu() || request.has_open());
  if (reply.ok() && !is_refusal) {
    gpu_ = Gpu::kFailed;
    report_.add_notes(
        Printable("The judge went on without its GPU: " + reply->gpu_failure() + "."));
    return reply;
  }
  judge_.process.reset();
  return failure_ = absl::UnavailableError(
             reply.ok() ? "the judge cannot use a GPU: " + reply->gpu_failure()
                        : absl::StrCat("the judge failed: ", reply.status().message()));
}

void RunningJudge::Finish() {
  wire::JudgeRequest close;
  close.mutable_close();
  // A process does not recover from some of a GPU's errors.
  if (Ask(close).ok() && gpu_ != Gpu::kFailed) pool_.PutBack(std::move(judge_));
}

}  // namespace zooparity
