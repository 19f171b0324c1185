#include <curand_kernel.h>

#include <algorithm>
#include <optional>

#include "backends/cudnn/kernels.h"
#include "backends/cudnn/launch.cuh"
#include "core/recording/fingerprint.h"

namespace zooparity::cudnn {
namespace {

constexpr int kWarp = 32;

// The result is in the warp's first thread.
template <typename T>
__device__ T SumOverWarp(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xffffffffU, value, distance);
  }
  return value;
}

template <typename Index, int kWidth>
__global__ void Copy(const __grid_constant__ StridedCopy copy, int64_t size, Elements from,
                     Elements to) {
  for (int64_t index = FirstIndex(); index < size; index += GridSize()) {
    auto rest = static_cast<Index>(index);
    int64_t source = 0, target = 0;
    for (int i = 0; i < copy.count; ++i) {
      const StridedCopy::Axis& axis = copy.axes[i];
      const Index outer = i + 1 < copy.count ? rest / static_cast<Index>(axis.length) : 0;
      const Index coordinate = rest - outer * static_cast<Index>(axis.length);
      rest = outer;
      source += coordinate * axis.from_stride;
      target += coordinate * axis.to_stride;
    }
    StoreRun(to, target, LoadRun<kWidth>(from, source));
  }
}

template <int kWidth>
__global__ void WeightedSum(Terms terms, int64_t runs, Elements sum) {
  for (int64_t index = FirstIndex(); index < runs; index += GridSize()) {
    Run<float, kWidth> total{};
#pragma unroll
    for (int term = 0; term < Terms::kMost; ++term) {
      if (term >= terms.count) break;
      const Run<float, kWidth> values = LoadRun<kWidth>(terms.values[term], index);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) total.each[i] += terms.coefficients[term] * values.each[i];
    }
    StoreRun(sum, index, total);
  }
}

__global__ void LabelLoss(const float* log_probabilities, const int32_t* labels, int64_t batch,
                          int64_t classes, float* loss) {
  float sum = 0;
  for (int64_t n = threadIdx.x; n < batch; n += kWarp)
    sum -= log_probabilities[n * classes + labels[n]];
  sum = SumOverWarp(sum);
  if (threadIdx.x == 0) *loss = sum / static_cast<float>(batch);
}

__global__ void LabelLossBackward(const int32_t* labels, int64_t batch, int64_t classes,
                                  float* gradient) {
  for (int64_t index = FirstIndex(); index < batch * classes; index += GridSize()) {
    gradient[index] =
        index % classes == labels[index / classes] ? -1 / static_cast<float>(batch) : 0;
  }
}

__global__ void AddFingerprint(const uint32_t* words, size_t bytes, unsigned long long* sum) {
  const auto count = static_cast<int64_t>(bytes / sizeof(uint32_t));
  unsigned long long part = 0;
  if (bytes % sizeof(uint32_t) != 0 && FirstIndex() == 0) {
    part = FingerprintTerm(static_cast<uint32_t>(count),
                           *reinterpret_cast<const uint16_t*>(words + count));
  }
  for (int64_t index = FirstIndex(); index < count; index += GridSize()) {
    part += FingerprintTerm(static_cast<uint32_t>(index), words[index]);
  }
  part = SumOverWarp(part);
  if (threadIdx.x % kWarp == 0) atomicAdd(sum, part);
}

__global__ void Signal(volatile uint64_t* address, uint64_t value) { *address = value; }

__global__ void Fill(const __grid_constant__ Patches patches) {
  for (int i = 0; i < patches.count; ++i) {
    const Patch& patch = patches.each[i];
    const unsigned word = patch.value * 0x01010101U;
    const size_t quads = reinterpret_cast<uintptr_t>(patch.memory) % sizeof(uint4) == 0
                             ? patch.bytes / sizeof(uint4)
                             : 0;
    for (size_t index = FirstIndex(); index < quads; index += GridSize())
      reinterpret_cast<uint4*>(patch.memory)[index] = {word, word, word, word};
    for (size_t index = quads * sizeof(uint4) + FirstIndex(); index < patch.bytes;
         index += GridSize())
      patch.memory[index] = std::byte{patch.value};
  }
}

__global__ void AddMismatches(const __grid_constant__ Patches patches) {
  for (int i = 0; i < patches.count; ++i) {
    const Patch& patch = patches.each[i];
    for (size_t index = FirstIndex(); index < patch.bytes; index += GridSize()) {
      if (patch.memory[index] != std::byte{patch.value})
        atomicAdd(reinterpret_cast<unsigned long long*>(patch.mismatches), 1ULL);
    }
  }
}

__global__ void Occupy(int64_t cycles) {
  const int64_t start = clock64();
  while (clock64() - start < cycles) {
  }
}

template <typename State>
__global__ void Draw(uint64_t seed, int64_t count, uint32_t* words) {
  for (int64_t index = FirstIndex(); index < count; index += GridSize()) {
    State state;
    curand_init(seed, index, 0, &state);
    for (int skipped = 0; skipped < 9; ++skipped) curand(&state);
    words[index] = curand(&state);
  }
}

unsigned long long* ForAtomics(uint64_t* sum) { return reinterpret_cast<unsigned long long*>(sum); }

// The same copy with runs for its elements, if it consists of whole ones.
std::optional<StridedCopy> OfRuns(StridedCopy copy) {
  StridedCopy::Axis& fastest = copy.axes[0];
  if (fastest.from_stride != 1 || fastest.to_stride != 1 || fastest.length % kRun != 0) return {};
  fastest.length /= kRun;
  for (int i = 1; i < copy.count; ++i) {
    StridedCopy::Axis& axis = copy.axes[i];
    if (axis.from_stride % kRun != 0 || axis.to_stride % kRun != 0) return {};
    axis.from_stride /= kRun;
    axis.to_stride /= kRun;
  }
  return copy;
}

size_t LargestOf(const Patches& patches) {
  size_t largest = 0;
  for (const Patch& patch : patches.each) largest = std::max(largest, patch.bytes);
  return largest;
}

}  // namespace

Launch LaunchCopy(cudaStream_t stream, const StridedCopy& copy, Elements from, Elements to) {
  int64_t size = 1;
  for (int i = 0; i < copy.count; ++i) size *= copy.axes[i].length;
  // A division of 64 bits takes several times as long.
  if (size > UINT32_MAX)
    return Start(Copy<int64_t, 1>, BlocksFor(size), kThreads, stream, copy, size, from, to);
  if (const std::optional<StridedCopy> runs = OfRuns(copy);
      runs && StartsARun(from) && StartsARun(to)) {
    size /= kRun;
    return Start(Copy<uint32_t, kRun>, BlocksFor(size), kThreads, stream, *runs, size, from, to);
  }
  return Start(Copy<uint32_t, 1>, BlocksFor(size), kThreads, stream, copy, size, from, to);
}

Launch LaunchWeightedSum(cudaStream_t stream, const Terms& terms, int64_t size, Elements sum) {
  if (size % kRun == 0 && StartsARun(sum) && std::ranges::all_of(terms.values, StartsARun)) {
    return Start(WeightedSum<kRun>, BlocksFor(size / kRun), kThreads, stream, terms, size / kRun,
                 sum);
  }
  return Start(WeightedSum<1>, BlocksFor(size), kThreads, stream, terms, size, sum);
}

Launch LaunchLabelLoss(cudaStream_t stream, const float* log_probabilities, const int32_t* labels,
                       int64_t batch, int64_t classes, float* loss) {
  return Start(LabelLoss, 1, kWarp, stream, log_probabilities, labels, batch, classes, loss);
}

Launch LaunchLabelLossBackward(cudaStream_t stream, const int32_t* labels, int64_t batch,
                               int64_t classes, float* gradient) {
  return Start(LabelLossBackward, BlocksFor(batch * classes), kThreads, stream, labels, batch,
               classes, gradient);
}

Launch LaunchFingerprint(cudaStream_t stream, const void* memory, size_t bytes, uint64_t* sum) {
  // Many words for each thread, since each warp ends in an atomic on one address.
  constexpr int kBytesPerThread = 64;
  return Start(AddFingerprint, BlocksFor(bytes / kBytesPerThread), kThreads, stream,
               static_cast<const uint32_t*>(memory), bytes, ForAtomics(sum));
}

Launch LaunchSignal(cudaStream_t stream, uint64_t* address, uint64_t value) {
  return Start(Signal, 1, 1, stream, address, value);
}

Launch LaunchFill(cudaStream_t stream, const Patches& patches) {
  return Start(Fill, BlocksFor(LargestOf(patches) / sizeof(uint4)), kThreads, stream, patches);
}

Launch LaunchMismatches(cudaStream_t stream, const Patches& patches) {
  return Start(AddMismatches, BlocksFor(LargestOf(patches)), kThreads, stream, patches);
}

Launch LaunchOccupy(cudaStream_t stream, unsigned blocks, int64_t cycles) {
  return Start(Occupy, blocks, 4 * kThreads, stream, cycles);
}

Launch LaunchDraw(cudaStream_t stream, unsigned blocks, Generator generator, uint64_t seed,
                  int64_t count, uint32_t* words) {
  const auto kernel = generator == Generator::kPhilox   ? Draw<curandStatePhilox4_32_10_t>
                      : generator == Generator::kXorwow ? Draw<curandStateXORWOW_t>
                                                        : Draw<curandStateMRG32k3a_t>;
  return Start(kernel, blocks, kThreads, stream, seed, count, words);
}

}  // namespace zooparity::cudnn
