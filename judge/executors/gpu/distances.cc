#include "judge/executors/gpu/distances.h"

#include <algorithm>
#include <cmath>

#include "core/base/status_macros.h"
#include "core/program/formats.h"
#include "judge/executors/cpu/distance.h"

namespace zooparity::gpu_audit {

Distances::Distances(Workspace& workspace, const RecordingCopy& baseline, const RecordingCopy& side)
    : baseline_(baseline.recording()), schedule_(workspace) {
  for (TensorId id = 0; id < baseline_.program().tensors_size(); ++id) {
    const Tensor& tensor = baseline_.tensor(id);
    const std::optional<TensorId> match = side.recording().Counterpart(tensor);
    if (tensor.origin() != ORIGIN_COMPUTED || !match) continue;
    const Table &a = baseline.tables()[id].table, &b = side.tables()[*match].table;
    const Tensor& other = side.recording().tensor(*match);
    if (a.values == nullptr || b.values == nullptr || tensor.has_scale() || other.has_scale())
      continue;
    distances_[id] = {
        DistanceOf(Chain(schedule_, 0), a, b, audit::kTorchTesting.rtol, audit::kTorchTesting.atol),
        std::ranges::min(tensor.type(), other.type(), {}, SizeOf)};
  }
  schedule_.Seal();
}

absl::StatusOr<std::map<TensorId, Measured>> Distances::Run() const {
  RETURN_IF_ERROR(schedule_.Run());
  std::map<TensorId, Measured> all;
  for (const auto& [id, pair] : distances_) {
    const auto [distance, narrower] = pair;
    if (!std::isfinite(distance->aa + distance->bb)) continue;
    const auto [difference, a, b, index] = distance->farthest;
    auto& [divergence, torch_testing] = all[id];
    audit::SetFigures({distance->aa, distance->bb, distance->ab, distance->dd, difference, index},
                      ShapeOf(baseline_.tensor(id)), divergence);
    divergence.set_baseline_value(a);
    divergence.set_side_value(b);
    divergence.set_max_ulp(audit::InUlpsOf(narrower, distance->ulps));
    torch_testing = distance->tolerance_share;
  }
  return all;
}

}  // namespace zooparity::gpu_audit
