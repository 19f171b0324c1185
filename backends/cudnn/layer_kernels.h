#ifndef ZOOPARITY_BACKENDS_CUDNN_LAYER_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_LAYER_KERNELS_H_

#include <cstdint>

#include "backends/cudnn/kernels.h"

// The layers that cuDNN has no call for. Each function queues one kernel.

namespace zooparity::cudnn {

// The message Activation, with the same numbers.
struct Function {
  enum class Kind {
    kClip = 1,
    kLeakyRelu = 2,
    kSilu = 5,
    kGelu,
    kGeluTanh,
    kHardSigmoid,
    kHardSwish
  };
  Kind kind;
  float alpha;
  float beta;
};

// Gives the function of x, or, unless `dy` is null, its slope times dy.
Launch LaunchActivation(cudaStream_t stream, const Function& function, Elements x, Elements dy,
                        int64_t size, Elements result);

// Of row-major images or volumes.
struct DilatedPooling {
  struct Axis {
    int64_t inputs, outputs;
    int64_t size, stride, padding, dilation;
  };
  int64_t planes;
  // The depth, the height and the width.
  Axis axes[3];
  bool is_average;
  bool exclude_padding;
};

Launch LaunchPooling(cudaStream_t stream, const DilatedPooling& pooling, Elements x, Elements y);
Launch LaunchPoolingBackward(cudaStream_t stream, const DilatedPooling& pooling, Elements x,
                             Elements dy, Elements dx);

// Takes a batch norm into the row-major weight and the bias of the convolution before it.
struct Folding {
  int64_t channels, filter_size;
  float epsilon;
  const float *weight, *gamma, *beta, *mean, *variance;
  // May be null.
  const float* bias;
};

Launch LaunchFold(cudaStream_t stream, const Folding& folding, float* weight, float* bias);

// The message AxisTable for each of four axes, on the GPU. The output is row-major.
struct Resampling {
  struct Axis {
    int64_t length;
    int64_t input_stride;
    // One more than `length`. Null for the identity, which needs no table.
    const int32_t* starts;
    const int32_t* sources;
    const float* weights;
  };
  Axis axes[4];
};

Launch LaunchResample(cudaStream_t stream, const Resampling& resampling, const float* x, float* y);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_LAYER_KERNELS_H_
