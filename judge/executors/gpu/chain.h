#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_CHAIN_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_CHAIN_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "judge/rules/kernel.h"

// How the GPU's kernels are written. A kernel is a lambda that takes the number of its thread. It
// uses no atomics, and shares memory with other threads only as block.h allows. So its results
// never vary, and a plain loop can stand in for the GPU. Each file of kernels is built both ways.
//
// A program's work is the same in every step, so it is planned once. Planning only passes on the
// addresses of results, and never reads them.

namespace zooparity::gpu_audit {

class Schedule;

// A step has thousands of small kernels. All that come from one lambda, at one stage of their
// chains, run together.
struct Launch {
  static constexpr int kThreadsPerBlock = 128;

  void (*start)(const Launch& launch, void* stream);
  // `count` of each, on the host.
  const std::byte* kernels;
  const int* threads;
  int count;
};

// A kernel may ask that so many of its blocks fit on one multiprocessor, which limits its
// registers. 0 leaves that to the compiler.
template <typename Kernel>
inline constexpr int kFewestBlocks = 0;

#ifdef __CUDACC__
// The arguments of a launch lie in constant memory. A thread reads them there when it needs them,
// so they take neither its registers nor a wait for the GPU's memory.
template <typename Kernel>
struct Arguments {
  // Arguments may take 4 KiB on any GPU.
  static constexpr int kMostKernels = 4000 / (sizeof(Kernel) + 2 * sizeof(int));

  alignas(Kernel) std::byte kernels[kMostKernels][sizeof(Kernel)];
  int first_blocks[kMostKernels], threads[kMostKernels];
  int count;
};

template <typename Kernel>
__global__ void __launch_bounds__(Launch::kThreadsPerBlock, kFewestBlocks<Kernel>)
    RunKernels(const __grid_constant__ Arguments<Kernel> all) {
  const int block = blockIdx.x;
  int index = 0;
  for (int end = all.count; end - index > 1;) {
    const int middle = (index + end) / 2;
    (all.first_blocks[middle] <= block ? index : end) = middle;
  }
  const int thread = (block - all.first_blocks[index]) * Launch::kThreadsPerBlock + threadIdx.x;
  if (thread < all.threads[index]) (*reinterpret_cast<const Kernel*>(all.kernels[index]))(thread);
}

template <typename Kernel>
void Start(const Launch& launch, void* stream) {
  Arguments<Kernel> all;
  for (int first = 0; first < launch.count; first += all.count) {
    all.count = std::min(launch.count - first, +all.kMostKernels);
    std::memcpy(all.kernels, launch.kernels + first * sizeof(Kernel), all.count * sizeof(Kernel));
    int blocks = 0;
    for (int index = 0; index < all.count; ++index) {
      all.first_blocks[index] = blocks;
      all.threads[index] = launch.threads[first + index];
      blocks += (all.threads[index] - 1) / Launch::kThreadsPerBlock + 1;
    }
    RunKernels<Kernel>
        <<<blocks, Launch::kThreadsPerBlock, 0, static_cast<cudaStream_t>(stream)>>>(all);
  }
}
#else
template <typename Kernel>
void Start(const Launch& launch, void* /*stream*/) {
  for (int index = 0; index < launch.count; ++index) {
    const Kernel kernel = reinterpret_cast<const Kernel*>(launch.kernels)[index];
    // Backwards, so that a thread which leans on an earlier one does not get away with it.
    for (int thread = launch.threads[index]; thread-- > 0;) kernel(thread);
  }
}
#endif

// Work that runs in the order in which it is added. A copy goes its own way from there.
class Chain {
 public:
  // No kernel has more threads, and no table more elements.
  static constexpr int64_t kMostElements = int64_t{1} << 30;

  // Chains of different lanes may run at the same time.
  Chain(Schedule& schedule, int lane) : schedule_(&schedule), lane_(lane) {}

  template <typename Kernel>
  void ForEach(int64_t threads, const Kernel& kernel) {
    Add(Start<Kernel>, std::as_bytes(std::span(&kernel, 1)), threads);
  }
  // Keeps in step with chains that have a kernel here.
  void Skip() { ++stage_; }
  void Upload(std::span<const std::byte> from, std::byte* to);

  // The array of value_at(i).
  template <typename Value, typename ValueAt>
  const Value* Map(int64_t count, ValueAt value_at) {
    Value* const values = Scratch<Value>(count);
    ForEach(count, [=] ZOOPARITY_KERNEL(int i) { values[i] = value_at(i); });
    return values;
  }

  // A copy that the host can read once the schedule has run.
  template <typename Value>
  const Value* Publish(const Value* values, int count = 1) {
    auto* const copies = static_cast<Value*>(ResultBytes(count * sizeof(Value)));
    ForEach(count, [=] ZOOPARITY_KERNEL(int i) { copies[i] = values[i]; });
    return copies;
  }

  // It is another schedule's once this one has run.
  template <typename Value>
  Value* Scratch(int64_t count) {
    return static_cast<Value*>(ScratchBytes(count * sizeof(Value)));
  }
  // The scratch memory that keeps this GPU busy, and leaves room beside it.
  int64_t BytesAtOnce() const;
  template <typename Value>
  const Value* Constant(const std::vector<Value>& values) {
    return static_cast<const Value*>(ConstantBytes(std::as_bytes(std::span(values))));
  }

 private:
  void Add(decltype(Launch::start) start, std::span<const std::byte> kernel, int64_t threads);
  void* ScratchBytes(size_t bytes);
  void* ResultBytes(size_t bytes);
  const void* ConstantBytes(std::span<const std::byte> bytes);

  Schedule* schedule_;
  int lane_;
  size_t stage_ = 0;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_CHAIN_H_
