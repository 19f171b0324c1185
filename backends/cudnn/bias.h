#ifndef ZOOPARITY_BACKENDS_CUDNN_BIAS_H_
#define ZOOPARITY_BACKENDS_CUDNN_BIAS_H_

#include "backends/cudnn/kernel_builder.h"
#include "core/recording/layout.h"

// The bias of a convolution. cuDNN applies it in a call of its own.

namespace zooparity::cudnn {

// The shape of one value for each channel.
inline Shape ByChannel(const Shape& images) {
  Shape shape(images.size(), 1);
  shape[1] = images[1];
  return shape;
}

inline absl::StatusOr<Owned<cudnnTensorDescriptor_t>> DescribePerChannel(const Memory& images,
                                                                         DataType type) {
  const Shape shape = ByChannel(images.shape);
  return Memory{shape, RowMajor(shape), type}.Describe();
}

// Does nothing for a layer without a bias. `y` is fp32, or it would be rounded twice.
inline absl::Status ThenAddBias(KernelBuilder& kernel, const Memory& y) {
  if (kernel.problem().inputs.size() < 3) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto images, y.Describe());
  ASSIGN_OR_RETURN(const auto channels, DescribePerChannel(y, y.type));
  const Memory bias = kernel.Widened(kernel.Input(2));
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnAddTensor, cudnn, &kOne, channels.get(), bias(buffers), &kOne, images.get(),
                y(buffers));
  });
  return absl::OkStatus();
}

// Does nothing for a layer without a bias.
inline absl::Status ThenBiasGradient(KernelBuilder& kernel, const Memory& dy) {
  if (kernel.problem().output_shapes.size() < 2) return absl::OkStatus();
  const Memory dbias = kernel.Output(1, RowMajor(kernel.output_shape(1)));
  // The call does not take bf16.
  const bool widens = dy.type == DATA_TYPE_BF16;
  const Memory terms = widens ? kernel.Widened(dy) : dy;
  const Memory sums = widens ? kernel.Scratch(dbias.shape, dbias.layout) : dbias;
  ASSIGN_OR_RETURN(const auto images, terms.Describe());
  ASSIGN_OR_RETURN(const auto channels, DescribePerChannel(terms, sums.type));
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnConvolutionBackwardBias, cudnn, &kOne, images.get(), terms(buffers), &kZero,
                channels.get(), sums(buffers));
  });
  if (widens) kernel.ThenCopy(sums, dbias);
  return absl::OkStatus();
}

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_BIAS_H_
