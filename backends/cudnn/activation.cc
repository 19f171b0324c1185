#include "backends/cudnn/activation.h"

#include <optional>

#include "backends/cudnn/layer_kernels.h"

namespace zooparity::cudnn {
namespace {

Activation ActivationOf(const Operation& operation) {
  const bool is_relu = operation.opcode() == RELU || operation.opcode() == RELU_BACKWARD;
  return is_relu ? Relu() : operation.attributes().activation();
}

std::optional<cudnnActivationMode_t> ModeOf(const Activation& activation) {
  if (IsRelu(activation)) return CUDNN_ACTIVATION_RELU;
  if (activation.function() == Activation::SIGMOID) return CUDNN_ACTIVATION_SIGMOID;
  if (activation.function() == Activation::TANH) return CUDNN_ACTIVATION_TANH;
  if (activation.function() == Activation::CLIP && activation.alpha() == 0 && activation.beta() > 0)
    return CUDNN_ACTIVATION_CLIPPED_RELU;
  return std::nullopt;
}

// With no `dy` it gives the function, and otherwise the gradient.
absl::Status ThenOwnKernel(KernelBuilder& kernel, const Activation& activation, const Memory& x,
                           const std::optional<Memory>& dy, const Memory& result) {
  static_assert(static_cast<int>(Function::Kind::kHardSwish) == Activation::HARD_SWISH);
  const Function function{static_cast<Function::Kind>(activation.function()),
                          static_cast<float>(activation.alpha()),
                          static_cast<float>(activation.beta())};
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    return CALL(LaunchActivation, stream, function, x.Typed(buffers),
                dy ? dy->Typed(buffers) : Elements(), x.layout.capacity(), result.Typed(buffers));
  });
  return absl::OkStatus();
}

absl::Status Forward(KernelBuilder& kernel) {
  const Activation activation = ActivationOf(kernel.problem().operation);
  kernel.Name(KernelNameOf(activation));
  const Memory x = kernel.Input(0);
  return ThenActivate(kernel, activation, x, kernel.Output(0, x.layout));
}

// For ReLU y stands in for x, as after a ReLU in place: both are positive at the same elements.
absl::Status Backward(KernelBuilder& kernel) {
  const Activation activation = ActivationOf(kernel.problem().operation);
  kernel.Name(KernelNameOf(activation));
  const int last = static_cast<int>(kernel.problem().inputs.size()) - 1;
  const Memory x = kernel.Input(0), dy = kernel.Input(last, x.layout),
               dx = kernel.Output(0, x.layout);
  if (!ModeOf(activation)) return ThenOwnKernel(kernel, activation, x, dy, dx);
  const Memory y = kernel.Input(last - 1, x.layout);
  ASSIGN_OR_RETURN(const auto function, DescribeActivation(activation));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnActivationBackward, cudnn, function.get(), &kOne, images.get(), y(buffers),
                images.get(), dy(buffers), images.get(), x(buffers), &kZero, images.get(),
                dx(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

Activation Relu() {
  Activation relu;
  relu.set_function(Activation::LEAKY_RELU);
  return relu;
}

bool IsRelu(const Activation& activation) {
  return activation.function() == Activation::LEAKY_RELU && activation.alpha() == 0;
}

absl::StatusOr<Owned<cudnnActivationDescriptor_t>> DescribeActivation(
    const Activation& activation) {
  const std::optional<cudnnActivationMode_t> mode = ModeOf(activation);
  if (!mode) return absl::UnimplementedError("cuDNN has no such activation");
  ASSIGN_OR_RETURN(auto function,
                   Make(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetActivationDescriptor, function.get(), *mode, CUDNN_PROPAGATE_NAN,
                       activation.beta()));
  return function;
}

std::string KernelNameOf(const Activation& activation) {
  return ModeOf(activation) ? "cudnn:activation" : "cuda:activation";
}

absl::Status ThenActivate(KernelBuilder& kernel, const Activation& activation, const Memory& x,
                          const Memory& y) {
  if (!ModeOf(activation)) return ThenOwnKernel(kernel, activation, x, std::nullopt, y);
  ASSIGN_OR_RETURN(const auto function, DescribeActivation(activation));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnActivationForward, cudnn, function.get(), &kOne, images.get(), x(buffers),
                &kZero, images.get(), y(buffers));
  });
  return absl::OkStatus();
}

void AddActivations(Table& table) {
  table.Add(RELU, Forward);
  table.Add(RELU_BACKWARD, Backward);
  table.Add(ACTIVATION, Forward);
  table.Add(ACTIVATION_BACKWARD, Backward);
}

}  // namespace zooparity::cudnn
