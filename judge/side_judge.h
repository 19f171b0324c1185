#ifndef ZOOPARITY_JUDGE_SIDE_JUDGE_H_
#define ZOOPARITY_JUDGE_SIDE_JUDGE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/recording/fingerprint.h"
#include "core/recording/recording.h"
#include "judge/executors/cpu/audit.h"
#include "judge/executors/cpu/task_pool.h"
#include "judge/executors/gpu/gpu_audit.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Judges one side on its own. For each step, in order: run the tasks of CheckIntegrity, run those
// of Audit, then Conclude.
class SideJudge {
 public:
  SideJudge(int side, Recording recording);

  const Recording& recording() const { return recording_; }

  // To be called when the inputs change, even if this side does not survive to be judged.
  void ForgetOriginals() { originals_.clear(); }

  // For a trace: turns to another of its steps. `scans` is by tensor.
  void Open(Manifest step, std::vector<Scan> scans);

  // Whether its worker noted the same fingerprints as in an earlier run of that step.
  bool RepeatsOriginal(int step) const;

  // Is each tensor as it was written, and each input what the side was given?
  void CheckIntegrity(const wire::JudgeRequest::Judge& request, const Recording& inputs,
                      const gpu_audit::Preview& preview, std::vector<Task>& tasks);
  // It fills in those of `options` that depend on the operation or the step.
  void Audit(const audit::Options& options, const gpu_audit::Preview& preview,
             std::vector<Task>& tasks);
  void Conclude(wire::Judgement& judgement);

  // Whether the tensor was zero, but for rounding error, in the step last concluded.
  bool IsNegligible(TensorId id) const { return tensors_[id].negligible; }

 private:
  using Assessments = std::vector<audit::Assessment>;
  using Ids = google::protobuf::RepeatedField<TensorId>;

  struct TensorState {
    // Empty while it is sound.
    std::string corruption;
    // If not, it is unknown.
    bool is_finite = false;
    bool negligible = false;
    // In exact arithmetic, each of its channels adds up to zero.
    bool centered = false;
    // For state, from the second step on: the fingerprint that its update had.
    uint64_t carried_fingerprint = 0;
  };

  // A step as it was in the first run that corrupted nothing. The same bits need no second audit.
  struct Original {
    std::vector<size_t> work;
    std::vector<uint64_t> fingerprints;
    std::vector<Assessments> assessments;
  };

  void CheckTensor(TensorId id, uint64_t fingerprint, const Recording& inputs);
  // Returns its fingerprint.
  uint64_t ScanTensor(TensorId id);
  bool IsFinite(TensorId id, const Scan& scan) const;
  void NoteTracedTensor(TensorId id, const Scan& scan);
  bool TouchesCorruption(const Operation& operation) const;
  bool IsCutShort() const { return completed_operations_ < std::ssize(assessments_); }
  bool IsAsOriginally(TensorId id) const;
  bool AreAsOriginally(const Ids& ids) const;
  // The first output that has other bits than originally, from the same inputs, and both are right.
  std::optional<TensorId> FindVariation(int index) const;
  // The first operation that is not the one that the step first had there.
  std::optional<int> FindOtherWork() const;
  std::vector<v1::Finding> FindingsAt(int index) const;
  std::vector<v1::Finding> Causes() const;
  void FollowNegligible(const Operation& operation);

  int side_;
  Recording recording_;
  int step_ = 0;
  // For a trace, whose program may change from run to run: a digest of each operation.
  std::vector<size_t> work_;
  // For a trace, by tensor.
  std::vector<Scan> trace_scans_;
  // All of them, unless the side died in this step.
  int completed_operations_ = 0;
  // Null until the step has one.
  const Original* original_ = nullptr;
  std::vector<TensorState> tensors_;
  // By operation.
  std::vector<Assessments> assessments_;
  // By step.
  std::map<int, Original> originals_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_SIDE_JUDGE_H_
