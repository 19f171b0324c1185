#ifndef ZOOPARITY_BACKENDS_CUDNN_BIAS_H_
#define ZOOPARITY_BACKENDS_CUDNN_BIAS_H_

#include "backends/cudnn/kernel_builder.h"
#include "backends/recording/layout.h"

// The bias of a convolution or a dense layer. cuDNN applies it in a call of its own.

namespace zooparity::cudnn {

inline absl::StatusOr<Owned<cudnnTensorDescriptor_t>> DescribePerChannel(const Memory& images) {
  const Shape shape = {1, images.shape[1]};
  return Memory{shape, RowMajor(shape)}.Describe();
}

// Does nothing for a layer without a bias.
inline absl::Status ThenAddBias(KernelBuilder& kernel, const Memory& y) {
  if (kernel.problem().inputs.size() < 3) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto images, y.Describe());
  ASSIGN_OR_RETURN(const auto channels, DescribePerChannel(y));
  kernel.Then([=, cudnn = kernel.gpu().cudnn(), bias = kernel.Input(2)](const Buffers& buffers) {
    return CALL(cudnnAddTensor, cudnn, &kOne, channels.get(), bias(buffers), &kOne, images.get(),
                y(buffers));
  });
  return absl::OkStatus();
}

// Does nothing for a layer without a bias.
inline absl::Status ThenBiasGradient(KernelBuilder& kernel, const Memory& dy) {
  if (kernel.problem().output_shapes.size() < 2) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto images, dy.Describe());
  ASSIGN_OR_RETURN(const auto channels, DescribePerChannel(dy));
  const Memory dbias = kernel.Output(1, RowMajor(kernel.output_shape(1)));
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnConvolutionBackwardBias, cudnn, &kOne, images.get(), dy(buffers), &kZero,
                channels.get(), dbias(buffers));
  });
  return absl::OkStatus();
}

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_BIAS_H_
