#ifndef ZOOPARITY_SERVER_COMPARISON_SIDE_H_
#define ZOOPARITY_SERVER_COMPARISON_SIDE_H_

#include <functional>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "server/comparison/inputs.h"
#include "server/workers/worker_pool.h"

namespace zooparity {

// One side of a run: its worker and its recording. One thread at a time.
class RunningSide {
 public:
  // Told how many of the step's operations have run.
  using OnProgress = std::function<void(int done, int total)>;

  // `index` may be a witness's. `job` and `pool` must outlive it.
  RunningSide(const Job& job, int index, WorkerPool& pool, std::stop_token stop);

  // After an error of any of these the worker is gone. If it crashed or hung, TakeFinding says
  // where; any other error is no fault of the backend.
  absl::Status Start();
  absl::Status Prepare(const Inputs& inputs);
  absl::Status RunStep(int step, const OnProgress& on_progress);

  // After a crash: a new worker on the same recording.
  absl::Status Restart(const Inputs& inputs);

  // Frees the run's buffers, which is often when a corrupted heap shows, and returns the worker to
  // the pool. Without this call the worker is ended.
  void Finish();

  bool is_alive() const { return worker_.process != nullptr; }
  std::optional<v1::Finding> TakeFinding() { return std::exchange(finding_, std::nullopt); }
  const wire::Environment& environment() const { return environment_; }
  const Manifest& manifest() const { return manifest_; }
  int fd() const { return recording_.get(); }
  // See v1.Side.
  const std::vector<double>& step_seconds() const { return step_seconds_; }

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
  const bool stress_;
  const ChildProcess::Seconds timeout_;
  WorkerPool& pool_;
  const std::stop_token stop_;

  Descriptor recording_;
  std::optional<Counter> counter_;
  Manifest manifest_;
  WarmProcess worker_;
  wire::Environment environment_;
  int step_ = 0;
  std::vector<double> step_seconds_;
  uint64_t restarts_ = 0;
  std::optional<v1::Finding> finding_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_SIDE_H_
