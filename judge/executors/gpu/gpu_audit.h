#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_AUDIT_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_AUDIT_H_

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "judge/executors/gpu/distances.h"
#include "judge/executors/gpu/window_audit.h"

namespace zooparity::gpu_audit {

// What a GPU saw of one side's step. Whatever it leaves empty is the host's to work out.
struct Preview {
  std::map<TensorId, Scan> scans;
  Passes passes;
};

// A GPU's part in judging a run. Like a screen, it can pass a result but never fail one, so a GPU
// that is itself at fault raises no alarm about another side. Without it, a step of ResNet-18
// beside an H100 takes over four times as long as the bare step.
class GpuAudit {
 public:
  // The first side is the baseline. `gpu` and the recordings must outlive the result.
  static absl::StatusOr<std::unique_ptr<GpuAudit>> Create(
      Gpu& gpu, const std::vector<const Recording*>& sides, bool in_full);

  // Whether it holds a copy of all of a side's step, as Look and Measure need. It does not for a
  // trace, for a step in windows, or for one that is too large.
  bool HasCopyOf(int side) const { return sides_.contains(side); }
  // For the operations of any other side.
  absl::StatusOr<Passes> Pass(const Uploads& uploads) {
    return PassUploaded(for_windows_, uploads, in_full_);
  }

  // Empty unless each tensor arrived with the fingerprint that its worker noted.
  absl::StatusOr<Preview> Look(int side, bool wants_passes);
  // Once Look has given a preview of this step for both the side and the baseline.
  absl::StatusOr<std::map<TensorId, Measured>> Measure(int side) const;

 private:
  struct Side {
    Side(Workspace& workspace, const Recording& recording, bool in_full);

    RecordingCopy copy;
    Subject subject;
    OperationChecks checks;
    std::optional<Distances> distances;
  };

  GpuAudit(Gpu& gpu, size_t most_bytes, bool in_full)
      : workspace_(gpu, most_bytes), for_windows_(gpu, most_bytes), in_full_(in_full) {}

  absl::Status PlanCopies(const std::vector<const Recording*>& sides);

  Workspace workspace_;
  // For what is planned anew in each step: windows, and operations that need a second method.
  Workspace for_windows_;
  bool in_full_;
  std::vector<Gpu::Memory> pinned_;
  std::map<int, Side> sides_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_AUDIT_H_
