#ifndef ZOOPARITY_BACKENDS_CUDNN_LAUNCH_CUH_
#define ZOOPARITY_BACKENDS_CUDNN_LAUNCH_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdint>

#include "backends/cudnn/kernels.h"

// Each kernel strides over its elements with a grid of bounded size.

namespace zooparity::cudnn {

inline constexpr int kThreads = 256;

__device__ inline int64_t FirstIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridSize() { return int64_t{gridDim.x} * blockDim.x; }

__device__ inline float Load(Elements elements, int64_t index) {
  if (elements.format == Format::kBf16)
    return __bfloat162float(static_cast<const __nv_bfloat16*>(elements.address)[index]);
  if (elements.format == Format::kF16)
    return __half2float(static_cast<const __half*>(elements.address)[index]);
  return static_cast<const float*>(elements.address)[index];
}

__device__ inline void Store(Elements elements, int64_t index, float value) {
  if (elements.format == Format::kBf16) {
    static_cast<__nv_bfloat16*>(elements.address)[index] = __float2bfloat16_rn(value);
  } else if (elements.format == Format::kF16) {
    static_cast<__half*>(elements.address)[index] = __float2half_rn(value);
  } else {
    static_cast<float*>(elements.address)[index] = value;
  }
}

// Never 0: an empty grid is a launch error.
inline unsigned BlocksFor(int64_t size) {
  constexpr int64_t kMostBlocks = 4096;
  return static_cast<unsigned>(
      std::clamp<int64_t>((size + kThreads - 1) / kThreads, 1, kMostBlocks));
}

template <typename... Parameters, typename... Arguments>
Launch Start(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, cudaStream_t stream,
             Arguments... arguments) {
  kernel<<<blocks, threads, 0, stream>>>(arguments...);
  return {cudaGetLastError(), blocks, threads};
}

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_LAUNCH_CUH_
