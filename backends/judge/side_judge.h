#ifndef ZOOPARITY_BACKENDS_JUDGE_SIDE_JUDGE_H_
#define ZOOPARITY_BACKENDS_JUDGE_SIDE_JUDGE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "backends/audit/assess.h"
#include "backends/judge/task_pool.h"
#include "backends/recording/recording.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Judges one side on its own. For each step, in order: run the tasks of CheckIntegrity, run those
// of Audit, then Conclude.
class SideJudge {
 public:
  SideJudge(int side, Recording recording);

  const Recording& recording() const { return recording_; }

  // Is each tensor as it was written, and each input what the side was given?
  void CheckIntegrity(int step, const Recording& inputs, std::vector<Task>& tasks);
  void Audit(std::vector<Task>& tasks);
  void Conclude(int step, wire::Judgement& judgement);

  // Whether the tensor was zero, but for rounding error, in the step last concluded.
  bool IsNegligible(TensorId id) const { return tensors_[id].negligible; }

 private:
  struct TensorState {
    // Empty while it is sound.
    std::string corruption;
    bool negligible = false;
    // For state, from the second step on: the fingerprint that its update had.
    uint64_t carried_fingerprint = 0;
  };

  void CheckTensor(TensorId id, int step, const Recording& inputs);
  bool TouchesCorruption(const Operation& operation) const;
  void FollowNegligible(const Operation& operation);

  int side_;
  Recording recording_;
  std::vector<TensorState> tensors_;
  // By operation.
  std::vector<std::vector<audit::Assessment>> assessments_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_JUDGE_SIDE_JUDGE_H_
