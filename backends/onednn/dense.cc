#include "backends/onednn/weighted_layer.h"

namespace zooparity::onednn {
namespace {

struct InnerProduct {
  InnerProduct(const KernelBuilder& kernel, int64_t batch, const Shape& weight_shape, bool has_bias)
      : x(kernel.Tagged({batch, weight_shape[1]}, Tag::nc)),
        weight(kernel.Tagged(weight_shape, Tag::any)),
        bias(BiasDesc(kernel, has_bias, weight_shape)),
        y(kernel.Tagged({batch, weight_shape[0]}, Tag::nc)) {}

  auto Forward() const {
    return Describe<dnnl::inner_product_forward>(dnnl::prop_kind::forward_training, x, weight, bias,
                                                 y);
  }

  Desc x, weight, bias, y;
};

void Forward(KernelBuilder& kernel) {
  const InnerProduct product(kernel, kernel.input_shape(0)[0], kernel.input_shape(1),
                             kernel.problem().inputs.size() > 2);
  RunForward(kernel, product.Forward());
}

void BackwardData(KernelBuilder& kernel) {
  const InnerProduct product(kernel, kernel.input_shape(0)[0], kernel.input_shape(1),
                             /*has_bias=*/false);
  RunBackwardData(kernel, DescribeBackward<dnnl::inner_product_backward_data>(
                              product.Forward(), product.x, product.weight, product.y));
}

void BackwardWeights(KernelBuilder& kernel) {
  const InnerProduct product(kernel, kernel.input_shape(0)[0], kernel.output_shape(0),
                             kernel.problem().output_shapes.size() > 1);
  RunBackwardWeights(kernel,
                     DescribeBackward<dnnl::inner_product_backward_weights>(
                         product.Forward(), product.x, product.weight, product.bias, product.y));
}

}  // namespace

void AddDense(Table& table) {
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::onednn
