#include <algorithm>

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

dnnl::algorithm AverageOf(const Operation& operation) {
  return operation.attributes().exclude_padding() ? dnnl::algorithm::pooling_avg_exclude_padding
                                                  : dnnl::algorithm::pooling_avg_include_padding;
}

// oneDNN refuses an end padding as long as the window, even if no window reaches that far. It also
// refuses an average with gaps as long as the input, even if the window has one element.
WindowDims WindowOf(const KernelBuilder& kernel) {
  WindowDims window(kernel.problem().operation, kernel.input_shape(0));
  for (size_t axis = 0; axis < window.size.size(); ++axis) {
    if (window.size[axis] == 1) window.gaps[axis] = 0;
    window.end_padding[axis] =
        std::min(window.end_padding[axis], (window.size[axis] - 1) * (window.gaps[axis] + 1));
  }
  return window;
}

// Both passes describe the forward one alike, so they agree on its opaque workspace.
struct Pooling {
  Pooling(const KernelBuilder& kernel, const Shape& y_shape)
      : is_max(kernel.problem().operation.opcode() == MAX_POOL ||
               kernel.problem().operation.opcode() == MAX_POOL_BACKWARD),
        algorithm(is_max ? dnnl::algorithm::pooling_max : AverageOf(kernel.problem().operation)),
        window(WindowOf(kernel)),
        x(kernel.Input(0)),
        forward(Describe<PoolingForward>(
            dnnl::prop_kind::forward_training, algorithm, x.desc, kernel.Tagged(y_shape, Tag::any),
            window.strides, window.size, window.gaps, window.padding, window.end_padding)) {}

  bool is_max;
  dnnl::algorithm algorithm;
  WindowDims window;
  KernelBuilder::Memory x;
  PoolingForward::primitive_desc forward;
};

void Forward(KernelBuilder& kernel) {
  Pooling pooling(kernel, kernel.output_shape(0));
  kernel.Choose(pooling.forward);
  std::map<int, KernelBuilder::Memory> arguments = {
      {DNNL_ARG_SRC, pooling.x}, {DNNL_ARG_DST, kernel.Output(0, pooling.forward.dst_desc())}};
  if (pooling.is_max)
    arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(pooling.forward.workspace_desc());
  kernel.Run(pooling.forward, arguments);
}

void Backward(KernelBuilder& kernel) {
  const Pooling pooling(kernel, kernel.input_shape(1));
  const WindowDims& window = pooling.window;
  const Desc y = pooling.forward.dst_desc();
  std::map<int, KernelBuilder::Memory> arguments = {
      {DNNL_ARG_DIFF_DST, kernel.Input(2, y)},
      {DNNL_ARG_DIFF_SRC, kernel.Output(0, pooling.x.desc)}};
  if (pooling.is_max)
    arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(pooling.forward.workspace_desc());
  kernel.Run(DescribeBackward<PoolingBackward>(pooling.forward, pooling.algorithm, pooling.x.desc,
                                               y, window.strides, window.size, window.gaps,
                                               window.padding, window.end_padding),
             arguments);
}

}  // namespace

void AddPooling(Table& table) {
  table.Add(MAX_POOL, Forward);
  table.Add(MAX_POOL_BACKWARD, Backward);
  table.Add(AVERAGE_POOL, Forward);
  table.Add(AVERAGE_POOL_BACKWARD, Backward);
}

}  // namespace zooparity::onednn
