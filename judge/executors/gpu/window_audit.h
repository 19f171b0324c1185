#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_WINDOW_AUDIT_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_WINDOW_AUDIT_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "judge/executors/gpu/operation_checks.h"

// Operations that come only once, and so are planned as they come. Each function takes as many at a
// time as suits `workspace`, which it clears. One that does not fit there does not pass.

namespace zooparity::gpu_audit {

// Of all the operations, whose buffers lie in the GPU's memory from `memory` on.
absl::StatusOr<Passes> PassInPlace(Workspace& workspace, const Manifest& manifest,
                                   const std::byte* memory);

// Some operations of a recording on the host.
struct Uploads {
  const Recording& recording;
  std::vector<int> operations;
  // An operation passes only if each of its buffers arrives with this.
  std::function<uint64_t(TensorId)> fingerprint_of;
};

absl::StatusOr<Passes> PassUploaded(Workspace& workspace, const Uploads& uploads, bool in_full);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_WINDOW_AUDIT_H_
