#include <optional>

#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/kernels.h"
#include "backends/cudnn/layer_kernels.h"

namespace zooparity::cudnn {
namespace {

std::optional<cudnnActivationMode_t> ModeOf(const Operation& operation) {
  if (operation.opcode() == RELU || operation.opcode() == RELU_BACKWARD)
    return CUDNN_ACTIVATION_RELU;
  const Activation& activation = operation.attributes().activation();
  if (activation.function() == Activation::SIGMOID) return CUDNN_ACTIVATION_SIGMOID;
  if (activation.function() == Activation::TANH) return CUDNN_ACTIVATION_TANH;
  if (activation.function() == Activation::CLIP && activation.alpha() == 0 && activation.beta() > 0)
    return CUDNN_ACTIVATION_CLIPPED_RELU;
  return std::nullopt;
}

absl::StatusOr<Owned<cudnnActivationDescriptor_t>> Describe(KernelBuilder& kernel,
                                                            cudnnActivationMode_t mode) {
  kernel.Name("cudnn:activation");
  ASSIGN_OR_RETURN(auto function,
                   Make(cudnnCreateActivationDescriptor, cudnnDestroyActivationDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetActivationDescriptor, function.get(), mode, CUDNN_PROPAGATE_NAN,
                       kernel.problem().operation.attributes().activation().beta()));
  return function;
}

// With no `dy` it gives the function, and otherwise the gradient.
absl::Status ThenOwnKernel(KernelBuilder& kernel, const Memory& x, const std::optional<Memory>& dy,
                           const Memory& result) {
  static_assert(static_cast<int>(Function::Kind::kHardSwish) == Activation::HARD_SWISH);
  const Activation& activation = kernel.problem().operation.attributes().activation();
  const Function function{static_cast<Function::Kind>(activation.function()),
                          static_cast<float>(activation.alpha()),
                          static_cast<float>(activation.beta())};
  kernel.Name("cuda:activation");
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    return CALL(LaunchActivation, stream, function, x(buffers), dy ? (*dy)(buffers) : nullptr,
                x.layout.capacity(), result(buffers));
  });
  return absl::OkStatus();
}

absl::Status Forward(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0), y = kernel.Output(0, x.layout);
  const std::optional<cudnnActivationMode_t> mode = ModeOf(kernel.problem().operation);
  if (!mode) return ThenOwnKernel(kernel, x, std::nullopt, y);
  ASSIGN_OR_RETURN(const auto function, Describe(kernel, *mode));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnActivationForward, cudnn, function.get(), &kOne, images.get(), x(buffers),
                &kZero, images.get(), y(buffers));
  });
  return absl::OkStatus();
}

// For ReLU y stands in for x, as after a ReLU in place: both are positive at the same elements.
absl::Status Backward(KernelBuilder& kernel) {
  const int last = static_cast<int>(kernel.problem().inputs.size()) - 1;
  const Memory x = kernel.Input(0), dy = kernel.Input(last, x.layout),
               dx = kernel.Output(0, x.layout);
  const std::optional<cudnnActivationMode_t> mode = ModeOf(kernel.problem().operation);
  if (!mode) return ThenOwnKernel(kernel, x, dy, dx);
  const Memory y = kernel.Input(last - 1, x.layout);
  ASSIGN_OR_RETURN(const auto function, Describe(kernel, *mode));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnActivationBackward, cudnn, function.get(), &kOne, images.get(), y(buffers),
                images.get(), dy(buffers), images.get(), x(buffers), &kZero, images.get(),
                dx(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddActivations(Table& table) {
  table.Add(RELU, Forward);
  table.Add(RELU_BACKWARD, Backward);
  table.Add(ACTIVATION, Forward);
  table.Add(ACTIVATION_BACKWARD, Backward);
}

}  // namespace zooparity::cudnn
