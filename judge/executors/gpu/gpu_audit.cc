#include "judge/executors/gpu/gpu_audit.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

// A trace's program may change from step to step, and the kernels take fp32 alone.
bool Suits(const Recording& recording) {
  const auto& tensors = recording.program().tensors();
  return !recording.plan().traced() &&
         std::ranges::count(tensors, DATA_TYPE_F32, &Tensor::type) > 0 &&
         std::ranges::none_of(tensors, IsNarrow, &Tensor::type);
}

}  // namespace

absl::StatusOr<std::unique_ptr<GpuAudit>> GpuAudit::Create(
    Gpu& gpu, const std::vector<const Recording*>& sides, bool in_full) {
  ASSIGN_OR_RETURN(const size_t free, gpu.FreeBytes());
  // The rest is for the sides' libraries, and for other runs.
  std::unique_ptr<GpuAudit> audit(new GpuAudit(gpu, free / 2));
  for (int index = 0; index < std::ssize(sides); ++index) {
    if (!Suits(*sides[index])) continue;
    Side& side =
        audit->sides_.try_emplace(index, audit->workspace_, *sides[index], in_full).first->second;
    if (index > 0 && audit->sides_.contains(0))
      side.distances.emplace(audit->workspace_, audit->sides_.at(0).copy, side.copy);
    RETURN_IF_ERROR(audit->workspace_.status());
  }
  return audit;
}

absl::StatusOr<Preview> GpuAudit::Look(int side, bool wants_passes) const {
  if (!sides_.contains(side)) return Preview();
  const Side& own = sides_.at(side);
  Preview preview;
  ASSIGN_OR_RETURN(preview.scans, own.copy.Refresh());
  for (const auto& [id, scan] : preview.scans) {
    if (scan.fingerprint != own.copy.recording().fingerprints()[id]) return Preview();
  }
  if (wants_passes) {
    ASSIGN_OR_RETURN(preview.passes, own.checks.Run());
  }
  return preview;
}

absl::StatusOr<std::map<TensorId, Measured>> GpuAudit::Measure(int side) const {
  return sides_.at(side).distances.value().Run();
}

}  // namespace zooparity::gpu_audit
