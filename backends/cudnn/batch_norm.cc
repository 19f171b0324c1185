#include "backends/cudnn/activation.h"
#include "backends/cudnn/bias.h"
#include "backends/cudnn/layer_kernels.h"

namespace zooparity::cudnn {
namespace {

struct BatchNorm {
  bool has_relu() const { return relu != nullptr; }
  // The persistent mode may overflow, but no other takes a ReLU in.
  cudnnBatchNormMode_t mode() const {
    return has_relu() ? CUDNN_BATCHNORM_SPATIAL_PERSISTENT : CUDNN_BATCHNORM_SPATIAL;
  }
  cudnnBatchNormOps_t operations() const {
    return has_relu() ? CUDNN_BATCHNORM_OPS_BN_ACTIVATION : CUDNN_BATCHNORM_OPS_BN;
  }

  cudnnHandle_t cudnn;
  Memory x;
  Layout per_channel;
  double epsilon;
  Owned<cudnnTensorDescriptor_t> images;
  Owned<cudnnTensorDescriptor_t> channels;
  Owned<cudnnActivationDescriptor_t> relu;
};

// What the forward pass leaves for the backward one.
struct Saved {
  Memory inverse_deviation;
  Memory reserve;
};

// Of any number of axes, as NHWC: the only layout of the fused kernels.
Memory InputWithChannelsLast(KernelBuilder& kernel) {
  const Shape& shape = kernel.input_shape(0);
  Shape images = shape;
  images.resize(std::max<size_t>(shape.size(), 4), 1);
  Layout layout = ChannelsLast(images);
  layout.mutable_strides()->Truncate(static_cast<int>(shape.size()));
  return kernel.Input(0, layout);
}

absl::StatusOr<BatchNorm> Describe(KernelBuilder& kernel) {
  const Operation& operation = kernel.problem().operation;
  const bool has_relu = operation.opcode() == BATCH_NORM_RELU_TRAINING ||
                        operation.opcode() == BATCH_NORM_RELU_BACKWARD;
  kernel.Name(has_relu ? "cudnn:batch_norm:persistent" : "cudnn:batch_norm:spatial");
  const Memory x = has_relu ? InputWithChannelsLast(kernel) : kernel.Input(0);
  BatchNorm norm{kernel.gpu().cudnn(), x, RowMajor({x.shape[1]}), operation.attributes().epsilon()};
  ASSIGN_OR_RETURN(norm.images,
                   (has_relu ? x.As(x.Lengths(), ChannelsLast(x.Lengths())) : x).Describe());
  ASSIGN_OR_RETURN(norm.channels, DescribePerChannel(x, DATA_TYPE_F32));
  if (has_relu) {
    ASSIGN_OR_RETURN(norm.relu, DescribeActivation(Relu()));
  }
  return norm;
}

absl::StatusOr<Saved> SavedBy(KernelBuilder& kernel, const BatchNorm& norm) {
  const int64_t channels = norm.x.shape[1];
  if (!norm.has_relu()) return Saved{kernel.Saved(channels)};
  size_t bytes = 0;
  RETURN_IF_ERROR(CALL(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, norm.cudnn,
                       norm.mode(), norm.operations(), norm.relu.get(), norm.images.get(), &bytes));
  // The reserve begins on a vector's boundary.
  constexpr int64_t kVector = 64;
  const int64_t room = (channels + kVector - 1) / kVector * kVector;
  const auto reserve = static_cast<int64_t>((bytes + sizeof(float) - 1) / sizeof(float));
  const Memory all = kernel.Saved(room + reserve);
  return Saved{all.Part(0, 0, channels), all.Part(0, room, reserve)};
}

// cuDNN hands out the variance only as a running statistic. With all the weight on the new value,
// that is the batch's unbiased variance, which a last kernel turns into the biased one.
absl::Status Training(KernelBuilder& kernel) {
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  ASSIGN_OR_RETURN(const Saved saved, SavedBy(kernel, norm));
  const int64_t channels = norm.x.shape[1];
  const Memory gamma = kernel.Input(1), beta = kernel.Input(2);
  const Memory y = kernel.Output(0, norm.x.layout);
  const Memory mean = kernel.Output(1, norm.per_channel),
               variance = kernel.Output(2, norm.per_channel);
  const Memory running_mean = kernel.Scratch({channels}, norm.per_channel);
  // The old values get a weight of zero, but zero times NaN is NaN.
  kernel.ThenZero(running_mean);
  kernel.ThenZero(variance);
  constexpr double kWeightOfNew = 1;

  if (norm.has_relu()) {
    size_t bytes = 0;
    RETURN_IF_ERROR(CALL(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, norm.cudnn,
                         norm.mode(), norm.operations(), norm.images.get(), /*zDesc=*/nullptr,
                         norm.images.get(), norm.channels.get(), norm.relu.get(), &bytes));
    kernel.Then(
        [=, workspace = kernel.Workspace(static_cast<int64_t>(bytes))](const Buffers& buffers) {
          return CALL(cudnnBatchNormalizationForwardTrainingEx, norm.cudnn, norm.mode(),
                      norm.operations(), &kOne, &kZero, norm.images.get(), norm.x(buffers),
                      /*zDesc=*/nullptr, /*zData=*/nullptr, norm.images.get(), y(buffers),
                      norm.channels.get(), gamma(buffers), beta(buffers), kWeightOfNew,
                      running_mean(buffers), variance(buffers), norm.epsilon, mean(buffers),
                      saved.inverse_deviation(buffers), norm.relu.get(), workspace(buffers), bytes,
                      saved.reserve(buffers), saved.reserve.shape[0] * sizeof(float));
        });
  } else {
    kernel.Then([=](const Buffers& buffers) {
      return CALL(cudnnBatchNormalizationForwardTraining, norm.cudnn, norm.mode(), &kOne, &kZero,
                  norm.images.get(), norm.x(buffers), norm.images.get(), y(buffers),
                  norm.channels.get(), gamma(buffers), beta(buffers), kWeightOfNew,
                  running_mean(buffers), variance(buffers), norm.epsilon, mean(buffers),
                  saved.inverse_deviation(buffers));
    });
  }

  const int64_t count = ElementCount(norm.x.shape) / channels;
  const auto bias = static_cast<float>(1 - 1 / static_cast<double>(count));
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    const Terms biased{1, {bias}, {variance.Typed(buffers)}};
    return CALL(LaunchWeightedSum, stream, biased, channels, variance.Typed(buffers));
  });
  return absl::OkStatus();
}

absl::Status Inference(KernelBuilder& kernel) {
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  const Memory gamma = kernel.Input(1), beta = kernel.Input(2);
  const Memory mean = kernel.Input(3), variance = kernel.Input(4);
  const Memory y = kernel.Output(0, norm.x.layout);
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnBatchNormalizationForwardInference, norm.cudnn, norm.mode(), &kOne, &kZero,
                norm.images.get(), norm.x(buffers), norm.images.get(), y(buffers),
                norm.channels.get(), gamma(buffers), beta(buffers), mean(buffers),
                variance(buffers), norm.epsilon);
  });
  if (kernel.problem().operation.opcode() == BATCH_NORM_INFERENCE) return absl::OkStatus();
  // cuDNN fuses the two in training alone.
  kernel.AlsoName(KernelNameOf(Relu()));
  return ThenActivate(kernel, Relu(), y, y);
}

absl::Status Backward(KernelBuilder& kernel) {
  if (!kernel.problem().operation.has_forward())
    return absl::UnimplementedError("its batch norm's gradient needs the forward pass before it");
  ASSIGN_OR_RETURN(const BatchNorm norm, Describe(kernel));
  ASSIGN_OR_RETURN(const Saved saved, SavedBy(kernel, norm));
  const Memory dy = kernel.Input(1, norm.x.layout), gamma = kernel.Input(2), mean = kernel.Input(3);
  const Memory dx = kernel.Output(0, norm.x.layout);
  const Memory dgamma = kernel.Output(1, norm.per_channel),
               dbeta = kernel.Output(2, norm.per_channel);
  cudnnTensorDescriptor_t images = norm.images.get();
  if (!norm.has_relu()) {
    kernel.Then([=](const Buffers& buffers) {
      return CALL(cudnnBatchNormalizationBackward, norm.cudnn, norm.mode(), &kOne, &kZero, &kOne,
                  &kZero, images, norm.x(buffers), images, dy(buffers), images, dx(buffers),
                  norm.channels.get(), gamma(buffers), dgamma(buffers), dbeta(buffers),
                  norm.epsilon, mean(buffers), saved.inverse_deviation(buffers));
    });
    return absl::OkStatus();
  }

  if (kernel.problem().inputs.size() < 7)
    return absl::UnimplementedError("its fused gradient needs beta");
  const Memory y = kernel.Input(5, norm.x.layout), beta = kernel.Input(6);
  size_t bytes = 0;
  RETURN_IF_ERROR(CALL(cudnnGetBatchNormalizationBackwardExWorkspaceSize, norm.cudnn, norm.mode(),
                       norm.operations(), images, images, images, /*dzDesc=*/nullptr, images,
                       norm.channels.get(), norm.relu.get(), &bytes));
  kernel.Then(
      [=, workspace = kernel.Workspace(static_cast<int64_t>(bytes))](const Buffers& buffers) {
        return CALL(cudnnBatchNormalizationBackwardEx, norm.cudnn, norm.mode(), norm.operations(),
                    &kOne, &kZero, &kOne, &kZero, images, norm.x(buffers), images, y(buffers),
                    images, dy(buffers), /*dzDesc=*/nullptr, /*dzData=*/nullptr, images,
                    dx(buffers), norm.channels.get(), gamma(buffers), beta(buffers),
                    dgamma(buffers), dbeta(buffers), norm.epsilon, mean(buffers),
                    saved.inverse_deviation(buffers), norm.relu.get(), workspace(buffers), bytes,
                    saved.reserve(buffers), saved.reserve.shape[0] * sizeof(float));
      });
  return absl::OkStatus();
}

absl::Status Fold(KernelBuilder& kernel) {
  kernel.Name("cuda:fold_batch_norm");
  std::vector<Memory> inputs;
  inputs.reserve(kernel.problem().inputs.size());
  for (int i = 0; i < std::ssize(kernel.problem().inputs); ++i)
    inputs.push_back(kernel.Input(i, RowMajor(kernel.input_shape(i))));
  const Memory weight = kernel.Output(0, inputs[0].layout),
               bias = kernel.Output(1, inputs[1].layout);
  const auto epsilon = static_cast<float>(kernel.problem().operation.attributes().epsilon());
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    const auto input = [&](size_t i) {
      return i < inputs.size() ? inputs[i].Floats(buffers) : nullptr;
    };
    const Folding folding{.channels = bias.shape[0],
                          .filter_size = weight.layout.strides(0),
                          .epsilon = epsilon,
                          .weight = input(0),
                          .gamma = input(1),
                          .beta = input(2),
                          .mean = input(3),
                          .variance = input(4),
                          .bias = input(5)};
    return CALL(LaunchFold, stream, folding, weight.Floats(buffers), bias.Floats(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddBatchNorm(Table& table) {
  table.Add(BATCH_NORM_TRAINING, Training);
  table.Add(BATCH_NORM_RELU_TRAINING, Training);
  table.Add(BATCH_NORM_INFERENCE, Inference);
  table.Add(BATCH_NORM_RELU_INFERENCE, Inference);
  table.Add(BATCH_NORM_BACKWARD, Backward);
  table.Add(BATCH_NORM_RELU_BACKWARD, Backward);
  table.Add(FOLD_BATCH_NORM, Fold);
}

}  // namespace zooparity::cudnn
