#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "judge/executors/gpu/chain.h"

namespace zooparity::gpu_audit {

// The little that the audit needs of a GPU. Each lane is a queue that keeps its order.
class Gpu {
 public:
  // Frees itself, so it must not outlive the GPU.
  using Memory = std::shared_ptr<std::byte>;

  virtual ~Gpu() = default;

  virtual absl::StatusOr<size_t> FreeBytes() = 0;
  // At its peak, in operations for each second.
  virtual absl::StatusOr<double> Fp64Rate() = 0;
  virtual absl::StatusOr<Memory> Allocate(size_t bytes) = 0;
  // Memory of another process, which must keep it until the result is gone.
  virtual absl::StatusOr<Memory> Map(const std::string& handle) = 0;
  // Kernels write to it under the same address.
  virtual absl::StatusOr<Memory> AllocateOnHost(size_t bytes) = 0;
  // While the result lives, uploads from `host` are faster and take no core. Null if that fails.
  virtual Memory Pin(std::span<std::byte> host) = 0;

  // `from` must stay as it is until Finish.
  virtual absl::Status Upload(int lane, std::span<const std::byte> from, std::byte* to) = 0;
  virtual absl::Status Start(int lane, const Launch& launch) = 0;
  // Sleeps until all lanes are empty.
  virtual absl::Status Finish() = 0;
};

// As CUDA counts them. A program links one definition of it, with the kernels that suit it.
absl::StatusOr<std::unique_ptr<Gpu>> OpenGpu(int device);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_GPU_H_
