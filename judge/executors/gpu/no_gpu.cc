#include "judge/executors/gpu/gpu.h"

namespace zooparity::gpu_audit {

absl::StatusOr<std::unique_ptr<Gpu>> OpenGpu(int /*device*/) {
  return absl::UnavailableError("this zooparity was built without CUDA");
}

}  // namespace zooparity::gpu_audit
