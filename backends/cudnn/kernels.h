#ifndef ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

#include "backends/patch.h"

// The CUDA kernels that cuDNN and cuBLAS lack. Each function queues one.

namespace zooparity::cudnn {

// How a kernel was launched, and what came of it.
struct Launch {
  cudaError_t error;
  unsigned blocks;
  unsigned threads;
};

enum class Format { kF32, kBf16, kF16 };

// Kernels compute in fp32, and round once when they store.
struct Elements {
  void* address = nullptr;
  Format format = Format::kF32;
};

// A region, and each axis's stride in elements at both ends of a copy.
struct StridedCopy {
  struct Axis {
    int64_t length, from_stride, to_stride;
  };
  static constexpr int kMost = 5;

  // At least 1.
  int count = 0;
  // The fastest first.
  Axis axes[kMost] = {};
};

Launch LaunchCopy(cudaStream_t stream, const StridedCopy& copy, Elements from, Elements to);

struct Terms {
  static constexpr int kMost = 4;

  int count = 0;
  float coefficients[kMost] = {};
  Elements values[kMost] = {};
};

// `sum` may be one of the terms.
Launch LaunchWeightedSum(cudaStream_t stream, const Terms& terms, int64_t size, Elements sum);

// The mean over the batch of minus each label's log-probability, and the gradient of that mean.
Launch LaunchLabelLoss(cudaStream_t stream, const float* log_probabilities, const int32_t* labels,
                       int64_t batch, int64_t classes, float* loss);
Launch LaunchLabelLossBackward(cudaStream_t stream, const int32_t* labels, int64_t batch,
                               int64_t classes, float* gradient);

// `bytes` is even.
Launch LaunchFingerprint(cudaStream_t stream, const void* memory, size_t bytes, uint64_t* sum);

Launch LaunchSignal(cudaStream_t stream, uint64_t* address, uint64_t value);

struct Patches {
  static constexpr int kMost = 16;

  int count = 0;
  Patch each[kMost] = {};
};

Launch LaunchFill(cudaStream_t stream, const Patches& patches);
Launch LaunchMismatches(cudaStream_t stream, const Patches& patches);

// Each block spins for that many clock cycles.
Launch LaunchOccupy(cudaStream_t stream, unsigned blocks, int64_t cycles);

enum class Generator { kPhilox, kXorwow, kMrg32k3a };
// Word i is from cuRAND's subsequence i, and so must not depend on `blocks`.
Launch LaunchDraw(cudaStream_t stream, unsigned blocks, Generator generator, uint64_t seed,
                  int64_t count, uint32_t* words);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_
