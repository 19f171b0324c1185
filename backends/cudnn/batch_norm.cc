#include "backends/cudnn/bias.h"
#include "backends/cudnn/kernels.h"

namespace zooparity::cudnn {
namespace {

// SPATIAL_PERSISTENT is faster, but may overflow.
constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

struct BatchNorm {
  cudnnHandle_t cudnn;
  Memory x;
  Layout per_channel;
  Owned<cudnnTensorDescriptor_t> images;
  Owned<cudnnTensorDescriptor_t> channels;
  double epsilon;
};

absl::StatusOr<BatchNorm> Describe(KernelBuilder& kernel) {
  kernel.Name("cudnn:batch_norm:spatial");
  const Memory x = kernel.Input(0);
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  ASSIGN_OR_RETURN(const auto channels, DescribePerChannel(x));
  return BatchNorm{kernel.gpu().cudnn(),
                   x,
                   RowMajor({x.shape[1]}),
                   images,
                   channels,
                   kernel.problem().operation.attributes().epsilon()};
}

// cuDNN hands out the variance only as a running statistic. With all the weight on the new value,
// that is the batch's unbiased variance, which a last kernel turns into the biased one.
absl::Status Training(KernelBuilder& kernel) {
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  const int64_t channels = norm.x.shape[1];
  const int64_t count = ElementCount(norm.x.shape) / channels;
  const auto bias = static_cast<float>(1 - 1 / static_cast<double>(count));
  const Memory gamma = kernel.Input(1), beta = kernel.Input(2);
  const Memory y = kernel.Output(0, norm.x.layout);
  const Memory mean = kernel.Output(1, norm.per_channel),
               variance = kernel.Output(2, norm.per_channel);
  const Memory running_mean = kernel.Scratch({channels}, norm.per_channel);
  const Memory inverse_deviation = kernel.Saved(channels);

  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    // The old values get a weight of zero, but zero times NaN is NaN.
    for (float* running : {running_mean(buffers), variance(buffers)}) {
      RETURN_IF_ERROR(CALL(cudaMemsetAsync, running, 0, channels * sizeof(float), stream));
    }
    RETURN_IF_ERROR(CALL(cudnnBatchNormalizationForwardTraining, norm.cudnn, kMode, &kOne, &kZero,
                         norm.images.get(), norm.x(buffers), norm.images.get(), y(buffers),
                         norm.channels.get(), gamma(buffers), beta(buffers),
                         /*exponentialAverageFactor=*/1.0, running_mean(buffers), variance(buffers),
                         norm.epsilon, mean(buffers), inverse_deviation(buffers)));
    const Terms biased{1, {bias}, {variance(buffers)}};
    return CALL(LaunchWeightedSum, stream, biased, channels, variance(buffers));
  });
  return absl::OkStatus();
}

absl::Status Inference(KernelBuilder& kernel) {
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  const Memory gamma = kernel.Input(1), beta = kernel.Input(2);
  const Memory mean = kernel.Input(3), variance = kernel.Input(4);
  const Memory y = kernel.Output(0, norm.x.layout);
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnBatchNormalizationForwardInference, norm.cudnn, kMode, &kOne, &kZero,
                norm.images.get(), norm.x(buffers), norm.images.get(), y(buffers),
                norm.channels.get(), gamma(buffers), beta(buffers), mean(buffers),
                variance(buffers), norm.epsilon);
  });
  return absl::OkStatus();
}

absl::Status Backward(KernelBuilder& kernel) {
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  const Memory dy = kernel.Input(1, norm.x.layout), gamma = kernel.Input(2), mean = kernel.Input(3);
  const Memory inverse_deviation = kernel.Saved(norm.x.shape[1]);
  const Memory dx = kernel.Output(0, norm.x.layout);
  const Memory dgamma = kernel.Output(1, norm.per_channel),
               dbeta = kernel.Output(2, norm.per_channel);
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnBatchNormalizationBackward, norm.cudnn, kMode, &kOne, &kZero, &kOne, &kZero,
                norm.images.get(), norm.x(buffers), norm.images.get(), dy(buffers),
                norm.images.get(), dx(buffers), norm.channels.get(), gamma(buffers),
                dgamma(buffers), dbeta(buffers), norm.epsilon, mean(buffers),
                inverse_deviation(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddBatchNorm(Table& table) {
  table.Add(BATCH_NORM_TRAINING, Training);
  table.Add(BATCH_NORM_INFERENCE, Inference);
  table.Add(BATCH_NORM_BACKWARD, Backward);
}

}  // namespace zooparity::cudnn
