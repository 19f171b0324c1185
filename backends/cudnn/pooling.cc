#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {
namespace {

struct Pooling {
  cudnnHandle_t cudnn;
  Owned<cudnnPoolingDescriptor_t> window;
  Owned<cudnnTensorDescriptor_t> x;
  Owned<cudnnTensorDescriptor_t> y;
};

cudnnPoolingMode_t ChooseMode(KernelBuilder& kernel) {
  const Opcode opcode = kernel.problem().operation.opcode();
  if (opcode == AVERAGE_POOL || opcode == AVERAGE_POOL_BACKWARD) {
    kernel.Name("cudnn:pooling:average");
    return CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  }
  const bool deterministic = kernel.gpu().settings().deterministic;
  kernel.Name(deterministic ? "cudnn:pooling:max_deterministic" : "cudnn:pooling:max");
  return deterministic ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX;
}

absl::StatusOr<Pooling> Describe(KernelBuilder& kernel, const Memory& x, const Memory& y) {
  Pooling pooling{kernel.gpu().cudnn()};
  ASSIGN_OR_RETURN(pooling.x, x.Describe());
  ASSIGN_OR_RETURN(pooling.y, y.Describe());
  ASSIGN_OR_RETURN(pooling.window,
                   Make(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor));
  const auto [rows, columns] = Slides::Of(kernel.problem().operation);
  RETURN_IF_ERROR(CALL(cudnnSetPooling2dDescriptor, pooling.window.get(), ChooseMode(kernel),
                       CUDNN_PROPAGATE_NAN, rows.size, columns.size, rows.padding, columns.padding,
                       rows.stride, columns.stride));
  return pooling;
}

Memory PreferredInput(KernelBuilder& kernel, int index) {
  return kernel.Input(index, kernel.Preferred(kernel.input_shape(index)));
}

absl::Status Forward(KernelBuilder& kernel) {
  const Memory x = PreferredInput(kernel, 0);
  const Memory y = kernel.Output(0, kernel.Preferred(kernel.output_shape(0)));
  ASSIGN_OR_RETURN(const Pooling pooling, Describe(kernel, x, y));
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnPoolingForward, pooling.cudnn, pooling.window.get(), &kOne, pooling.x.get(),
                x(buffers), &kZero, pooling.y.get(), y(buffers));
  });
  return absl::OkStatus();
}

absl::Status Backward(KernelBuilder& kernel) {
  const Memory x = PreferredInput(kernel, 0), y = PreferredInput(kernel, 1),
               dy = PreferredInput(kernel, 2);
  const Memory dx = kernel.Output(0, x.layout);
  ASSIGN_OR_RETURN(const Pooling pooling, Describe(kernel, x, y));
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnPoolingBackward, pooling.cudnn, pooling.window.get(), &kOne, pooling.y.get(),
                y(buffers), pooling.y.get(), dy(buffers), pooling.x.get(), x(buffers), &kZero,
                pooling.x.get(), dx(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddPooling(Table& table) {
  table.Add(MAX_POOL, Forward);
  table.Add(MAX_POOL_BACKWARD, Backward);
  table.Add(AVERAGE_POOL, Forward);
  table.Add(AVERAGE_POOL_BACKWARD, Backward);
}

}  // namespace zooparity::cudnn
