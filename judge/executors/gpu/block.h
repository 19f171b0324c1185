#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_BLOCK_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_BLOCK_H_

#include <cstddef>
#include <cstdint>

#include "judge/executors/gpu/chain.h"

// Kernels whose threads share memory. Such a kernel takes the number of its block, and is a series
// of calls of EachLane. Its code between those calls must do the same in every thread. Without a
// GPU that code runs once, and each call is a loop.

namespace zooparity::gpu_audit {

inline constexpr int kBlockLanes = Launch::kThreadsPerBlock;

// Calls work(lane) in each thread of the block, and waits for all of them.
template <typename Work>
ZOOPARITY_KERNEL void EachLane(const Work& work) {
#ifdef __CUDA_ARCH__
  work(static_cast<int>(threadIdx.x));
  __syncthreads();
#else
  for (int lane = kBlockLanes; lane-- > 0;) work(lane);
#endif
}

// The block's own array, which holds anything at first. Two calls with the same template arguments
// give the same array.
template <typename Value, int kCount>
ZOOPARITY_KERNEL Value* SharedArray() {
#ifdef __CUDA_ARCH__
  __shared__ __align__(16) std::byte bytes[kCount * sizeof(Value)];
#else
  alignas(16) static thread_local std::byte bytes[kCount * sizeof(Value)];
#endif
  return reinterpret_cast<Value*>(bytes);
}

// What a thread keeps to itself from one call of EachLane to the next.
template <typename Value>
class PerLane {
 public:
  ZOOPARITY_KERNEL Value& operator[](int lane) { return values_[kCount == 1 ? 0 : lane]; }

 private:
#ifdef __CUDA_ARCH__
  static constexpr int kCount = 1;
#else
  static constexpr int kCount = kBlockLanes;
#endif

  Value values_[kCount] = {};
};

template <typename Kernel, int kBlocks>
struct ByBlocks {
  ZOOPARITY_KERNEL void operator()(int thread) const {
#ifndef __CUDA_ARCH__
    if (thread % kBlockLanes != 0) return;
#endif
    kernel(thread / kBlockLanes);
  }

  Kernel kernel;
};

template <typename Kernel, int kBlocks>
inline constexpr int kFewestBlocks<ByBlocks<Kernel, kBlocks>> = kBlocks;

// `kBlocks` is its kFewestBlocks.
template <int kBlocks = 0, typename Kernel>
void ForEachBlock(Chain& chain, int64_t blocks, const Kernel& kernel) {
  chain.ForEach(blocks * kBlockLanes, ByBlocks<Kernel, kBlocks>{kernel});
}

template <typename Number>
ZOOPARITY_HOST_DEVICE constexpr Number PiecesOf(Number length, int piece) {
  return (length + piece - 1) / piece;
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_BLOCK_H_
