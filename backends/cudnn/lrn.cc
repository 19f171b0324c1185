#include "backends/cudnn/kernel_builder.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {
namespace {

constexpr cudnnLRNMode_t kAcross = CUDNN_LRN_CROSS_CHANNEL_DIM1;

absl::StatusOr<Owned<cudnnLRNDescriptor_t>> Describe(KernelBuilder& kernel) {
  kernel.Name("cudnn:lrn");
  const Lrn& lrn = kernel.problem().operation.attributes().lrn();
  if (lrn.size() > CUDNN_LRN_MAX_N || lrn.bias() < CUDNN_LRN_MIN_K ||
      lrn.beta() < CUDNN_LRN_MIN_BETA) {
    return absl::UnimplementedError(
        "cuDNN's LRN needs a size of at most 16, a bias from 1e-5 and a beta from 0.01");
  }
  ASSIGN_OR_RETURN(auto window, Make(cudnnCreateLRNDescriptor, cudnnDestroyLRNDescriptor));
  RETURN_IF_ERROR(
      CALL(cudnnSetLRNDescriptor, window.get(), lrn.size(), lrn.alpha(), lrn.beta(), lrn.bias()));
  return window;
}

absl::Status Forward(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0, RowMajor(kernel.input_shape(0))), y = kernel.Output(0, x.layout);
  ASSIGN_OR_RETURN(const auto window, Describe(kernel));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnLRNCrossChannelForward, cudnn, window.get(), kAcross, &kOne, images.get(),
                x(buffers), &kZero, images.get(), y(buffers));
  });
  return absl::OkStatus();
}

absl::Status Backward(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0, RowMajor(kernel.input_shape(0))), y = kernel.Input(1, x.layout);
  const Memory dy = kernel.Input(2, x.layout), dx = kernel.Output(0, x.layout);
  ASSIGN_OR_RETURN(const auto window, Describe(kernel));
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnLRNCrossChannelBackward, cudnn, window.get(), kAcross, &kOne, images.get(),
                y(buffers), images.get(), dy(buffers), images.get(), x(buffers), &kZero,
                images.get(), dx(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddLrn(Table& table) {
  table.Add(LRN, Forward);
  table.Add(LRN_BACKWARD, Backward);
}

}  // namespace zooparity::cudnn
