#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_

#include <functional>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "server/engine/sides/side.h"
#include "server/engine/workers/worker_pool.h"

namespace zooparity {

// A side that runs now: its worker and its recording.
class WorkerSide final : public RunningSide {
 public:
  // `index` may be a witness's. `job` and `pool` must outlive it.
  WorkerSide(const Job& job, int index, WorkerPool& pool, std::stop_token stop);

  absl::Status Start() override;
  absl::Status Prepare(const Inputs& inputs) override;
  absl::Status RunStep(int step, const OnProgress& on_progress) override;
  absl::Status Deliver() override;
  absl::Status TimeBareStep() override;
  // With a new worker on the same recording.
  absl::Status Restart(const Inputs& inputs) override;
  // Frees the run's buffers, which is often when a corrupted heap shows, and returns the worker to
  // the pool. Without this call the worker is ended.
  void Finish() override;

  std::optional<int> gpu() const override {
    return environment_.has_gpu() ? std::optional(environment_.gpu()) : std::nullopt;
  }
  bool is_alive() const override { return worker_.process != nullptr; }
  std::optional<v1::Finding> TakeFinding() override {
    return std::exchange(finding_, std::nullopt);
  }
  void Enter(wire::JudgeRequest::Judge& request) const override { request.add_sides(index_); }
  double kernel_seconds() const override { return kernel_seconds_; }
  const Manifest& manifest() const override { return manifest_; }
  int fd() const override { return recording_.get(); }
  v1::Side Describe() const override;

 private:
  absl::StatusOr<wire::Reply> Call(const wire::WorkerRequest& request,
                                   const OnProgress& on_progress, std::span<const int> fds = {});
  // The operation that the worker is in, if any.
  std::optional<int> Position() const;
  void Blame(const absl::Status& failure);

  const Job::Side& side_;
  const int index_;
  // "side 1 (cudnn)".
  const std::string label_;
  const v1::Comparison& request_;
  const ChildProcess::Seconds timeout_;
  WorkerPool& pool_;
  const std::stop_token stop_;

  Descriptor recording_;
  std::optional<Counter> counter_;
  Manifest manifest_;
  WarmProcess worker_;
  wire::Environment environment_;
  int step_ = 0;
  double kernel_seconds_ = 0;
  // The least so far, by step and by operation.
  std::vector<double> step_seconds_;
  std::vector<double> operation_seconds_;
  double bare_step_seconds_ = 0;
  uint64_t restarts_ = 0;
  std::optional<v1::Finding> finding_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_WORKER_SIDE_H_
