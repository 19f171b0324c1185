#include "backends/onednn/activation.h"
#include "backends/onednn/weighted_layer.h"
#include "core/program/operations.h"

namespace zooparity::onednn {
namespace {

constexpr dnnl::algorithm kDirect = dnnl::algorithm::convolution_direct;

Shape Grouped(Shape weight, int64_t groups) {
  weight[0] /= groups;
  if (groups > 1) weight.insert(weight.begin(), groups);
  return weight;
}

// Each pass chooses its own layout for the weights.
struct Convolution {
  Convolution(const KernelBuilder& kernel, const Shape& x_shape, const Shape& weight_shape,
              const Shape& y_shape, bool has_bias)
      : x(kernel.Images(x_shape)),
        weight(
            kernel.Tagged(Grouped(weight_shape, GroupsOf(kernel.problem().operation)), Tag::any)),
        bias(BiasDesc(kernel, has_bias, weight_shape)),
        y(kernel.Images(y_shape)),
        window(kernel.problem().operation, x_shape) {}

  auto Forward(const dnnl::post_ops& chain = {}) const {
    return DescribeFused<dnnl::convolution_forward>(
        chain, dnnl::prop_kind::forward_training, kDirect, x, weight, bias, y, window.strides,
        window.gaps, window.padding, window.end_padding);
  }

  auto BackwardData() const {
    return DescribeBackward<dnnl::convolution_backward_data>(Forward(), kDirect, x, weight, y,
                                                             window.strides, window.gaps,
                                                             window.padding, window.end_padding);
  }

  auto BackwardWeights() const {
    return DescribeBackward<dnnl::convolution_backward_weights>(Forward(), kDirect, x, weight, bias,
                                                                y, window.strides, window.gaps,
                                                                window.padding, window.end_padding);
  }

  Desc x, weight, bias, y;
  WindowDims window;
};

void Forward(KernelBuilder& kernel) {
  const Convolution convolution(kernel, kernel.input_shape(0), kernel.input_shape(1),
                                kernel.output_shape(0), HasBias(kernel.problem().operation));
  RunForward(kernel, convolution.Forward(ChainOf(kernel.problem().operation)));
}

void BackwardData(KernelBuilder& kernel) {
  const Convolution convolution(kernel, kernel.output_shape(0), kernel.input_shape(1),
                                kernel.input_shape(0), /*has_bias=*/false);
  RunBackwardData(kernel, convolution.BackwardData());
}

// The library calls it a deconvolution, and takes its own output channels as the weight's first.
void Transposed(KernelBuilder& kernel) {
  const Operation& operation = kernel.problem().operation;
  const Shape &weight_shape = kernel.input_shape(1), &y_shape = kernel.output_shape(0);
  Shape shape = Grouped(weight_shape, GroupsOf(operation));
  Dims strides = StridesOf(shape);
  const size_t channels = shape.size() - weight_shape.size();
  for (Shape* axes : {&shape, &strides}) std::swap((*axes)[channels], (*axes)[channels + 1]);
  const WindowDims window(operation, y_shape);
  auto primitive = Describe<dnnl::deconvolution_forward>(
      dnnl::prop_kind::forward_training, dnnl::algorithm::deconvolution_direct,
      kernel.Images(kernel.input_shape(0)), kernel.Tagged(shape, Tag::any),
      BiasDesc(kernel, HasBias(operation), {y_shape[1]}), kernel.Images(y_shape), window.strides,
      window.gaps, window.padding, window.end_padding);
  kernel.Choose(primitive);
  const KernelBuilder::Memory weight =
      kernel.Input(1, kernel.Plain(weight_shape)).ViewedAs(kernel.Strided(shape, strides));
  std::map<int, KernelBuilder::Memory> arguments = {
      {DNNL_ARG_SRC, kernel.Input(0, primitive.src_desc())},
      {DNNL_ARG_WEIGHTS, kernel.Reordered(weight, primitive.weights_desc())},
      {DNNL_ARG_DST, kernel.Output(0, primitive.dst_desc())}};
  if (HasBias(operation)) arguments[DNNL_ARG_BIAS] = kernel.Input(2);
  kernel.Run(primitive, arguments);
}

void BackwardWeights(KernelBuilder& kernel) {
  const Convolution convolution(kernel, kernel.input_shape(0), kernel.output_shape(0),
                                kernel.input_shape(1), kernel.problem().output_shapes.size() > 1);
  RunBackwardWeights(kernel, convolution.BackwardWeights());
}

}  // namespace

void AddConvolutions(Table& table) {
  table.Add(CONVOLUTION, Forward);
  table.Add(FUSED_CONVOLUTION, Forward);
  table.Add(TRANSPOSED_CONVOLUTION, Transposed);
  table.Add(CONVOLUTION_BACKWARD_DATA, BackwardData);
  table.Add(CONVOLUTION_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::onednn
