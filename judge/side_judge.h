#ifndef ZOOPARITY_JUDGE_SIDE_JUDGE_H_
#define ZOOPARITY_JUDGE_SIDE_JUDGE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/recording/fingerprint.h"
#include "core/recording/recording.h"
#include "judge/buffer_scans.h"
#include "judge/executors/cpu/audit.h"
#include "judge/executors/cpu/task_pool.h"
#include "judge/executors/gpu/gpu_audit.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Judges one side on its own. BeginStep starts each step. Then, for each of the step's windows and
// in this order: Open it, run the tasks of ReadTensors, those of CheckIntegrity and those of Audit,
// and Conclude.
class SideJudge {
 public:
  SideJudge(int side, Recording recording);

  const Recording& recording() const { return recording_; }

  // Call it when the inputs change, even if this side does not survive to be judged.
  void ForgetOriginals() { originals_.clear(); }
  // Whether its trail has the same fingerprints as in an earlier run of that step.
  bool RepeatsOriginal(int step) const;

  void BeginStep(int step);
  // `window` must stay until it is concluded. `round` numbers the judge's requests, from 1.
  void Open(const wire::Window& window, int round);
  // Reads each of the window's tensors that `preview` lacks. That must stay until CheckIntegrity's
  // tasks have run.
  void ReadTensors(const gpu_audit::Preview& preview, std::vector<Task>& tasks);
  std::optional<wire::Checksum> FindBrokenChecksum() const { return scans_.FindBroken(); }
  // Checks that each tensor is as it was written, and each input as the side was given it.
  void CheckIntegrity(const Recording& inputs, std::vector<Task>& tasks);
  // After those tasks: the window's operations that still need an audit, for a GPU.
  gpu_audit::Uploads Unaudited() const;
  // It fills in those of `options` that depend on the operation or the step.
  void Audit(const audit::Options& options, const gpu_audit::Passes& passes,
             std::vector<Task>& tasks);
  void Conclude(wire::Judgement& judgement);

  // The round in which the tensor arrived in this step. 0 if it has not, or the side has died.
  int ArrivalOf(TensorId id) const { return has_died_ ? 0 : tensors_[id].arrival; }
  // Whether the tensor was zero, but for rounding error, when its window was concluded.
  bool IsNegligible(TensorId id) const { return tensors_[id].negligible; }

 private:
  using Assessments = std::vector<audit::Assessment>;
  using Ids = google::protobuf::RepeatedField<TensorId>;

  struct TensorState {
    int arrival = 0;
    // As it was written.
    uint64_t fingerprint = 0;
    bool is_corrupted = false;
    // What the judge itself saw of that, until it is reported.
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

  // Makes room for the operations and tensors that the manifest has gained.
  void Grow();
  // Whether the side has given or computed it in this step, and has not released it.
  bool IsInMemory(TensorId id) const;
  std::vector<TensorId> TensorsOfWindow() const;
  void CheckTensor(TensorId id, const Scan& scan, const Recording& inputs);
  // Returns what is wrong with a tensor that the side was given, or nothing.
  std::string CheckGiven(TensorId id, const Recording& inputs);
  // The assessments of an operation that needs no audit now, or cannot have one.
  std::optional<Assessments> Settled(int index) const;
  bool TouchesCorruption(const Operation& operation) const;
  bool IsAsOriginally(TensorId id) const;
  bool AreAsOriginally(const Ids& ids) const;
  // The first output that has other bits than originally, from the same inputs, and both are right.
  std::optional<TensorId> FindVariation(int index) const;
  // The first operation that is not the one that the step first had there.
  std::optional<int> FindOtherWork() const;
  std::vector<v1::Finding> FindingsAt(int index) const;
  std::vector<v1::Finding> TakeCauses();
  void FollowNegligible(const Operation& operation);
  void ConcludeOperations(wire::Judgement& judgement);
  void EndStep(wire::Judgement& judgement);

  int side_;
  Recording recording_;
  // A digest of each operation, since a side's program may change from run to run.
  std::vector<size_t> work_;

  const wire::Window* window_ = nullptr;
  int round_ = 0;
  // By operation: what the window brings of the judge that ran beside its recorder.
  std::map<int, const Pass*> passed_early_;
  // The window's tensors in order, each with its scan.
  std::vector<std::pair<TensorId, const Scan*>> scanned_;
  BufferScans scans_;
  // A GPU has seen the window, so the host will audit little of it.
  bool is_previewed_ = false;

  int step_ = 0;
  bool has_died_ = false;
  bool has_varied_ = false;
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
