#include <algorithm>

#include "backends/cudnn/kernels.h"
#include "backends/recording/fingerprint.h"

namespace zooparity::cudnn {
namespace {

constexpr int kWarp = 32;
constexpr int kThreads = 256;
constexpr int64_t kMostBlocks = 4096;

__device__ int64_t FirstIndex() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ int64_t GridSize() { return int64_t{gridDim.x} * blockDim.x; }

// The result is in the warp's first thread.
template <typename T>
__device__ T SumOverWarp(T value) {
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_down_sync(0xffffffffU, value, distance);
  }
  return value;
}

__global__ void Copy(StridedCopy copy, int64_t size, const float* from, float* to) {
  for (int64_t index = FirstIndex(); index < size; index += GridSize()) {
    int64_t rest = index, source = 0, target = 0;
    for (int axis = 3; axis >= 0; --axis) {
      const int64_t coordinate = rest % copy.lengths[axis];
      rest /= copy.lengths[axis];
      source += coordinate * copy.from_strides[axis];
      target += coordinate * copy.to_strides[axis];
    }
    to[target] = from[source];
  }
}

__global__ void WeightedSum(Terms terms, int64_t size, float* sum) {
  for (int64_t index = FirstIndex(); index < size; index += GridSize()) {
    float total = 0;
#pragma unroll
    for (int term = 0; term < Terms::kMost; ++term) {
      if (term < terms.count) total += terms.coefficients[term] * terms.values[term][index];
    }
    sum[index] = total;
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

__global__ void AddFingerprint(const uint32_t* words, int64_t count, unsigned long long* sum) {
  unsigned long long part = 0;
  for (int64_t index = FirstIndex(); index < count; index += GridSize()) {
    part += FingerprintTerm(index, words[index]);
  }
  part = SumOverWarp(part);
  if (threadIdx.x % kWarp == 0) atomicAdd(sum, part);
}

__global__ void Signal(volatile uint64_t* address, uint64_t value) { *address = value; }

// Never 0: an empty grid is a launch error.
unsigned BlocksFor(int64_t size) {
  return static_cast<unsigned>(
      std::clamp<int64_t>((size + kThreads - 1) / kThreads, 1, kMostBlocks));
}

}  // namespace

cudaError_t LaunchCopy(cudaStream_t stream, const StridedCopy& copy, const float* from, float* to) {
  const int64_t size = copy.lengths[0] * copy.lengths[1] * copy.lengths[2] * copy.lengths[3];
  Copy<<<BlocksFor(size), kThreads, 0, stream>>>(copy, size, from, to);
  return cudaGetLastError();
}

cudaError_t LaunchWeightedSum(cudaStream_t stream, const Terms& terms, int64_t size, float* sum) {
  WeightedSum<<<BlocksFor(size), kThreads, 0, stream>>>(terms, size, sum);
  return cudaGetLastError();
}

cudaError_t LaunchLabelLoss(cudaStream_t stream, const float* log_probabilities,
                            const int32_t* labels, int64_t batch, int64_t classes, float* loss) {
  LabelLoss<<<1, kWarp, 0, stream>>>(log_probabilities, labels, batch, classes, loss);
  return cudaGetLastError();
}

cudaError_t LaunchLabelLossBackward(cudaStream_t stream, const int32_t* labels, int64_t batch,
                                    int64_t classes, float* gradient) {
  LabelLossBackward<<<BlocksFor(batch * classes), kThreads, 0, stream>>>(labels, batch, classes,
                                                                         gradient);
  return cudaGetLastError();
}

cudaError_t LaunchFingerprint(cudaStream_t stream, const uint32_t* words, int64_t count,
                              uint64_t* sum) {
  // Many words for each thread, since each warp ends in an atomic on one address.
  constexpr int kWordsPerThread = 16;
  AddFingerprint<<<BlocksFor(count / kWordsPerThread), kThreads, 0, stream>>>(
      words, count, reinterpret_cast<unsigned long long*>(sum));
  return cudaGetLastError();
}

cudaError_t LaunchSignal(cudaStream_t stream, uint64_t* address, uint64_t value) {
  Signal<<<1, 1, 0, stream>>>(address, value);
  return cudaGetLastError();
}

}  // namespace zooparity::cudnn
