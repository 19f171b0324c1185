#include "backends/cudnn/even_padding.h"
#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/layer_kernels.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {
namespace {

struct Pooling {
  cudnnHandle_t cudnn;
  Owned<cudnnPoolingDescriptor_t> window;
  Owned<cudnnTensorDescriptor_t> x;
  Owned<cudnnTensorDescriptor_t> y;
};

bool IsAverage(const Operation& operation) {
  return operation.opcode() == AVERAGE_POOL || operation.opcode() == AVERAGE_POOL_BACKWARD;
}

cudnnPoolingMode_t ChooseMode(KernelBuilder& kernel) {
  if (IsAverage(kernel.problem().operation)) {
    kernel.Name("cudnn:pooling:average");
    return kernel.problem().operation.attributes().exclude_padding()
               ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
               : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  }
  const bool deterministic = kernel.gpu().settings().deterministic;
  kernel.Name(deterministic ? "cudnn:pooling:max_deterministic" : "cudnn:pooling:max");
  return deterministic ? CUDNN_POOLING_MAX_DETERMINISTIC : CUDNN_POOLING_MAX;
}

// cuDNN computes as many windows as y has, so it need not be told of ceil mode or of the end
// padding, unless that counts in an average.
Slides StatedWindow(const Operation& operation) {
  Slides window = Slides::Of(operation);
  if (!IsAverage(operation) || operation.attributes().exclude_padding())
    window.rows.extra_end_padding = window.columns.extra_end_padding =
        window.depth.extra_end_padding = 0;
  return window;
}

absl::StatusOr<Pooling> Describe(KernelBuilder& kernel, const EvenPadding& x, const Memory& y) {
  Pooling pooling{kernel.gpu().cudnn()};
  ASSIGN_OR_RETURN(pooling.x, x.padded().Describe());
  ASSIGN_OR_RETURN(pooling.y, y.Describe());
  ASSIGN_OR_RETURN(pooling.window,
                   Make(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor));
  std::vector<int> sizes, paddings, strides;
  for (const Slide& slide : x.window().Along(y.shape)) {
    sizes.push_back(static_cast<int>(slide.size));
    paddings.push_back(static_cast<int>(slide.padding));
    strides.push_back(static_cast<int>(slide.stride));
  }
  RETURN_IF_ERROR(CALL(cudnnSetPoolingNdDescriptor, pooling.window.get(), ChooseMode(kernel),
                       CUDNN_PROPAGATE_NAN, static_cast<int>(sizes.size()), sizes.data(),
                       paddings.data(), strides.data()));
  return pooling;
}

Memory PreferredInput(KernelBuilder& kernel, int index) {
  return kernel.Input(index, kernel.Preferred(kernel.input_shape(index)));
}

// cuDNN's pooling has no dilation.
absl::Status Dilated(KernelBuilder& kernel, bool is_backward) {
  kernel.Name("cuda:dilated_pooling");
  const Operation& operation = kernel.problem().operation;
  const Memory x = kernel.Input(0, RowMajor(kernel.input_shape(0)));
  const Memory dy = is_backward ? kernel.Input(2, RowMajor(kernel.input_shape(2))) : Memory();
  const Memory result = kernel.Output(0, RowMajor(kernel.output_shape(0)));
  const Nchw in(x.shape), out(is_backward ? dy.shape : result.shape);
  DilatedPooling pooling{.planes = in.n * in.c,
                         .is_average = IsAverage(operation),
                         .exclude_padding = operation.attributes().exclude_padding()};
  for (int axis = 0; axis < 3; ++axis) {
    const Slide slide = Slides::Of(operation).all()[axis];
    pooling.axes[axis] = {in.volume()[axis], out.volume()[axis], slide.size,
                          slide.stride,      slide.padding,      slide.dilation};
  }
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    return is_backward
               ? CALL(LaunchPoolingBackward, stream, pooling, x.Typed(buffers), dy.Typed(buffers),
                      result.Typed(buffers))
               : CALL(LaunchPooling, stream, pooling, x.Typed(buffers), result.Typed(buffers));
  });
  return absl::OkStatus();
}

absl::Status Forward(KernelBuilder& kernel) {
  if (Slides::Of(kernel.problem().operation).is_dilated())
    return Dilated(kernel, /*is_backward=*/false);
  const EvenPadding input(kernel, PreferredInput(kernel, 0),
                          StatedWindow(kernel.problem().operation));
  input.ThenPad();
  const Memory& x = input.padded();
  const Memory y = kernel.Output(0, kernel.Preferred(kernel.output_shape(0)));
  ASSIGN_OR_RETURN(const Pooling pooling, Describe(kernel, input, y));
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnPoolingForward, pooling.cudnn, pooling.window.get(), &kOne, pooling.x.get(),
                x(buffers), &kZero, pooling.y.get(), y(buffers));
  });
  return absl::OkStatus();
}

absl::Status Backward(KernelBuilder& kernel) {
  if (Slides::Of(kernel.problem().operation).is_dilated())
    return Dilated(kernel, /*is_backward=*/true);
  const Slides window = StatedWindow(kernel.problem().operation);
  const EvenPadding input(kernel, PreferredInput(kernel, 0), window);
  const EvenPadding gradient(kernel, kernel.Output(0, kernel.Preferred(kernel.output_shape(0))),
                             window);
  input.ThenPad();
  const Memory &x = input.padded(), &dx = gradient.padded();
  const Memory y = PreferredInput(kernel, 1), dy = PreferredInput(kernel, 2);
  ASSIGN_OR_RETURN(const Pooling pooling, Describe(kernel, input, y));
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnPoolingBackward, pooling.cudnn, pooling.window.get(), &kOne, pooling.y.get(),
                y(buffers), pooling.y.get(), dy(buffers), pooling.x.get(), x(buffers), &kZero,
                pooling.x.get(), dx(buffers));
  });
  gradient.ThenCrop();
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
