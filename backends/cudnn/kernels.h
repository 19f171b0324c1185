#ifndef ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_

#include <cuda_runtime_api.h>

#include <cstdint>

// The CUDA kernels that cuDNN and cuBLAS lack. Each function queues one and returns its launch
// error.

namespace zooparity::cudnn {

// An image-shaped region, and each axis's stride in elements at both ends of a copy.
struct StridedCopy {
  // The fastest last.
  int64_t lengths[4];
  int64_t from_strides[4];
  int64_t to_strides[4];
};

cudaError_t LaunchCopy(cudaStream_t stream, const StridedCopy& copy, const float* from, float* to);

struct Terms {
  static constexpr int kMost = 4;

  int count = 0;
  float coefficients[kMost] = {};
  const float* values[kMost] = {};
};

// `sum` may be one of the terms.
cudaError_t LaunchWeightedSum(cudaStream_t stream, const Terms& terms, int64_t size, float* sum);

// The mean over the batch of minus each label's log-probability, and the gradient of that mean.
cudaError_t LaunchLabelLoss(cudaStream_t stream, const float* log_probabilities,
                            const int32_t* labels, int64_t batch, int64_t classes, float* loss);
cudaError_t LaunchLabelLossBackward(cudaStream_t stream, const int32_t* labels, int64_t batch,
                                    int64_t classes, float* gradient);

cudaError_t LaunchFingerprint(cudaStream_t stream, const uint32_t* words, int64_t count,
                              uint64_t* sum);

cudaError_t LaunchSignal(cudaStream_t stream, uint64_t* address, uint64_t value);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_KERNELS_H_
