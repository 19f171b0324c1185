#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_

#include <deque>
#include <functional>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "server/engine/sides/side.h"

namespace zooparity {

// A side that runs now, in a worker that writes to a shared recording.
class WorkerSide final : public RunningSide {
 public:
  // `index` may be a witness's. `job` and `pool` must outlive it.
  WorkerSide(const Job& job, int index, WorkerPool& pool, std::stop_token stop);

  absl::Status Start() override;
  absl::Status Prepare(const Inputs& inputs) override;
  absl::Status RunWindow(int step, const OnProgress& on_progress) override;
  absl::Status Deliver() override;
  absl::Status TimeBareStep() override;
  // Starts a new worker on the same recording.
  absl::Status Restart(const Inputs& inputs) override;
  // Frees the run's buffers, which is often when a corrupted heap shows, and returns the worker to
  // the pool. Without this call the worker is ended.
  void Finish() override;

  std::optional<int> gpu() const override {
    return environment_.has_gpu() ? std::optional(environment_.gpu()) : std::nullopt;
  }
  std::optional<int64_t> gpu_bytes() const override;
  void Reschedule(const Schedule& schedule) override { schedule_ = schedule; }
  bool is_alive() const override { return worker_.process != nullptr; }
  std::optional<v1::Finding> TakeFinding() override {
    return std::exchange(finding_, std::nullopt);
  }
  std::optional<wire::Window> LatestWindow() const override { return window_; }
  Cost cost() const override {
    return {kernel_seconds_, "poison, guards, fingerprints and copies"};
  }
  const Manifest& manifest() const override { return manifest_; }
  int fd() const override { return recording_.get(); }

  const TraceSummary& summary() const override { return summary_; }
  absl::StatusOr<std::optional<Program>> ProgramOf(int /*step*/) const override {
    return side_.program;
  }
  absl::StatusOr<std::optional<Recording>> GivenIn(int run, int step,
                                                   const Inputs& inputs) const override {
    return run == 0 && step == 0 ? std::optional(inputs.recording()) : std::nullopt;
  }
  v1::Side Describe() const override;

 private:
  absl::StatusOr<wire::Reply> Call(const wire::WorkerRequest& request,
                                   const OnProgress& on_progress, std::span<const int> fds = {});
  // The operation that the worker is in, if any.
  std::optional<int> Position() const;
  void NoteDeath(const absl::Status& failure);
  void BeginStep(int step);
  void BookTimes(const google::protobuf::RepeatedField<double>& seconds);
  void NoteWindow(int end_operation, wire::Window::End end);

  const Job::Side& side_;
  const int index_;
  // "side 1 (cudnn)".
  const std::string label_;
  const v1::Comparison& request_;
  const ChildProcess::Seconds timeout_;
  WorkerPool& pool_;
  const std::stop_token stop_;

  Schedule schedule_ = side_.schedule;
  TraceSummary summary_;
  Descriptor recording_;
  std::optional<Counter> counter_;
  Manifest manifest_;
  WarmProcess worker_;
  wire::Environment environment_;
  int runs_ = 0;
  int step_ = 0;
  // Of the step's windows that are still to run.
  std::deque<int> window_ends_;
  // The first operation of the latest window, and the one after it.
  int first_operation_ = 0;
  int end_operation_ = 0;
  std::optional<wire::Window> window_;
  // Of the kernels in the latest window, and in its step so far.
  double kernel_seconds_ = 0;
  double kernel_seconds_of_step_ = 0;
  // The least so far, by step and by operation.
  std::vector<double> step_seconds_;
  std::vector<double> operation_seconds_;
  double bare_step_seconds_ = 0;
  uint64_t restarts_ = 0;
  std::optional<v1::Finding> finding_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_
