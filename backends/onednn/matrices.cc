#include <array>

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

KernelBuilder::Memory Factor(KernelBuilder& kernel, int index, bool transposed) {
  const Shape& shape = kernel.input_shape(index);
  const std::array<int, 3> order = {0, transposed ? 2 : 1, transposed ? 1 : 2};
  return kernel.Input(index, kernel.Plain(shape))
      .ViewedAs(kernel.Tagged(Permuted(shape, order), transposed ? Tag::acb : Tag::abc));
}

void MatrixProduct(KernelBuilder& kernel) {
  const Attributes& attributes = kernel.problem().operation.attributes();
  const KernelBuilder::Memory a = Factor(kernel, 0, attributes.transpose_a()),
                              b = Factor(kernel, 1, attributes.transpose_b());
  const KernelBuilder::Memory y = kernel.Output(0, kernel.Plain(kernel.output_shape(0)));
  kernel.Run(Describe<dnnl::matmul>(a.desc, b.desc, y.desc),
             {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, y}});
}

}  // namespace

void AddMatrixProducts(Table& table) { table.Add(MATRIX_PRODUCT, MatrixProduct); }

}  // namespace zooparity::onednn
