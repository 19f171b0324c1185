#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_RECORDING_COPY_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_RECORDING_COPY_H_

#include <map>
#include <vector>

#include "core/recording/fingerprint.h"
#include "core/recording/recording.h"
#include "judge/executors/gpu/schedule.h"
#include "judge/executors/gpu/unpacking.h"

namespace zooparity::gpu_audit {

// A recording's tensors as tables. They come from the recording, and never straight from a
// side's GPU, so the GPU judges the very bytes that the host would.
class RecordingCopy {
 public:
  // Both must outlive it.
  RecordingCopy(Workspace& workspace, const Recording& recording);

  const Recording& recording() const { return recording_; }
  // By tensor.
  const std::vector<Unpacked>& tables() const { return tables_; }

  // Copies the recording as it is now. Returns the scan of each buffer that it copied.
  absl::StatusOr<std::map<TensorId, Scan>> Refresh() const;

 private:
  // Of tensors that lie in this order.
  std::span<std::byte> BytesOf(std::span<const TensorId> ids) const;
  std::vector<std::vector<TensorId>> Parcels() const;

  const Recording& recording_;
  Schedule schedule_;
  std::vector<Unpacked> tables_;
  std::map<TensorId, const Hash*> fingerprints_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_RECORDING_COPY_H_
