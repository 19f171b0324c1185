#ifndef ZOOPARITY_BACKENDS_CUDNN_LAUNCH_CUH_
#define ZOOPARITY_BACKENDS_CUDNN_LAUNCH_CUH_

#include <algorithm>
#include <cstdint>

#include "backends/cudnn/kernels.h"

// Each kernel strides over its elements with a grid of bounded size.

namespace zooparity::cudnn {

inline constexpr int kThreads = 256;

__device__ inline int64_t FirstIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline int64_t GridSize() { return int64_t{gridDim.x} * blockDim.x; }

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
