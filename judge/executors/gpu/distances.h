#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_DISTANCES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_DISTANCES_H_

#include <map>
#include <utility>

#include "judge/executors/gpu/recording_copy.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::gpu_audit {

struct Measured {
  // As audit::MeasureDistance fills it in.
  v1::Divergence divergence;
  // The share of audit::kTorchTesting, with the baseline for the expected side.
  double torch_testing;
};

// Measures a side's computed tensors against their counterparts in the baseline.
class Distances {
 public:
  // All must outlive it.
  Distances(Workspace& workspace, const RecordingCopy& baseline, const RecordingCopy& side);

  // By the baseline's tensor. It leaves out those that are not finite on both sides.
  absl::StatusOr<std::map<TensorId, Measured>> Run() const;

 private:
  const Recording& baseline_;
  Schedule schedule_;
  // Each with the narrower type of the two tensors.
  std::map<TensorId, std::pair<const Distance*, DataType>> distances_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_DISTANCES_H_
