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

// So many neighbouring elements move in one instruction, where their address allows that.
inline constexpr int kRun = 4;

template <typename Element, int kWidth>
struct alignas(sizeof(Element) * kWidth) Run {
  Element each[kWidth];
};

// For absent elements too.
inline bool StartsARun(Elements elements) {
  return reinterpret_cast<uintptr_t>(elements.address) % sizeof(Run<float, kRun>) == 0;
}

template <typename To, typename From, int kWidth>
__device__ Run<To, kWidth> Converted(const Run<From, kWidth> from) {
  Run<To, kWidth> to;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) to.each[i] = static_cast<To>(from.each[i]);
  return to;
}

// `index` counts runs.
template <int kWidth>
__device__ Run<float, kWidth> LoadRun(Elements elements, int64_t index) {
  if (elements.format == Format::kBf16)
    return Converted<float>(
        static_cast<const Run<__nv_bfloat16, kWidth>*>(elements.address)[index]);
  if (elements.format == Format::kF16)
    return Converted<float>(static_cast<const Run<__half, kWidth>*>(elements.address)[index]);
  return static_cast<const Run<float, kWidth>*>(elements.address)[index];
}

template <int kWidth>
__device__ void StoreRun(Elements elements, int64_t index, const Run<float, kWidth>& values) {
  if (elements.format == Format::kBf16) {
    static_cast<Run<__nv_bfloat16, kWidth>*>(elements.address)[index] =
        Converted<__nv_bfloat16>(values);
  } else if (elements.format == Format::kF16) {
    static_cast<Run<__half, kWidth>*>(elements.address)[index] = Converted<__half>(values);
  } else {
    static_cast<Run<float, kWidth>*>(elements.address)[index] = values;
  }
}

__device__ inline float Load(Elements elements, int64_t index) {
  return LoadRun<1>(elements, index).each[0];
}

__device__ inline void Store(Elements elements, int64_t index, float value) {
  StoreRun<1>(elements, index, {value});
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
