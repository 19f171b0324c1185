#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

using Memory = KernelBuilder::Memory;

template <dnnl::algorithm kAlgorithm>
void Combine(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0);
  const Shape& shape = kernel.input_shape(1);
  const Memory operand =
      kernel.Input(1, shape == kernel.input_shape(0) ? x.desc : kernel.Plain(shape));
  kernel.Run(
      Describe<dnnl::binary>(kAlgorithm, x.desc, operand.desc, x.desc),
      {{DNNL_ARG_SRC_0, x}, {DNNL_ARG_SRC_1, operand}, {DNNL_ARG_DST, kernel.Output(0, x.desc)}});
}

void Reduce(KernelBuilder& kernel) {
  const Desc whole = kernel.Plain(kernel.input_shape(0));
  Memory terms = kernel.Input(0, whole);
  if (kernel.problem().inputs.size() > 1) {
    const Memory products = kernel.Scratch(whole);
    kernel.Append(Describe<dnnl::binary>(dnnl::algorithm::binary_mul, whole, whole, whole),
                  {{DNNL_ARG_SRC_0, terms},
                   {DNNL_ARG_SRC_1, kernel.Input(1, whole)},
                   {DNNL_ARG_DST, products}});
    terms = products;
  }
  const Memory y = kernel.Output(0, kernel.Plain(kernel.output_shape(0)));
  // The primitive refuses to sum along no axis.
  if (kernel.output_shape(0) == kernel.input_shape(0)) return kernel.RunReorder(terms, y);
  kernel.Run(Describe<dnnl::reduction>(dnnl::algorithm::reduction_sum, whole, y.desc, 0.0F, 0.0F),
             {{DNNL_ARG_SRC, terms}, {DNNL_ARG_DST, y}});
}

}  // namespace

void AddBroadcasts(Table& table) {
  table.Add(MULTIPLY, Combine<dnnl::algorithm::binary_mul>);
  table.Add(BROADCAST_ADD, Combine<dnnl::algorithm::binary_add>);
  table.Add(REDUCE_SUM, Reduce);
}

}  // namespace zooparity::onednn
