#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_SCHEDULE_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_SCHEDULE_H_

#include <map>
#include <vector>

#include "judge/executors/gpu/workspace.h"

namespace zooparity::gpu_audit {

// The work of many chains, gathered into few launches. Chains add to it, Seal ends that, and then
// it runs any number of times. The schedules of a workspace are made, and run, one at a time.
class Schedule {
 public:
  // `workspace` must outlive it.
  explicit Schedule(Workspace& workspace);

  void Seal();
  absl::Status Run() const;

 private:
  friend class Chain;

  struct Upload {
    std::span<const std::byte> from;
    std::byte* to;
  };

  struct Batch {
    std::vector<std::byte> kernels;
    std::vector<int> threads;
  };

  // Nothing in it depends on anything else in it.
  struct Stage {
    std::vector<Upload> uploads;
    std::map<decltype(Launch::start), Batch> batches;
  };

  Workspace& workspace_;
  std::vector<std::span<std::byte>> results_;
  // By stage, and then by lane, so that all lanes get work early.
  std::map<std::pair<size_t, int>, Stage> stages_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_SCHEDULE_H_
