#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

void WeightedSum(KernelBuilder& kernel) {
  const auto& coefficients = kernel.problem().operation.attributes().coefficients();
  const Desc desc = kernel.Input(0).desc;
  std::map<int, KernelBuilder::Memory> arguments = {{DNNL_ARG_DST, kernel.Output(0, desc)}};
  for (int i = 0; i < coefficients.size(); ++i) {
    arguments[DNNL_ARG_MULTIPLE_SRC + i] = kernel.Input(i, desc);
  }
  const std::vector<float> scales(coefficients.begin(), coefficients.end());
  kernel.Run(DescribeJoin<dnnl::sum>(desc, scales, std::vector<Desc>(scales.size(), desc)),
             arguments);
}

void Cast(KernelBuilder& kernel) {
  const Problem& problem = kernel.problem();
  const KernelBuilder::Memory x = kernel.Input(0),
                              y = kernel.Output(
                                  0, DescOf(kernel.output_shape(0), problem.output_types[0],
                                            problem.inputs[0].layout));
  const auto factor = static_cast<float>(problem.operation.attributes().coefficients(0));
  if (factor == 1) return kernel.RunReorder(x, y);
  kernel.Run(DescribeJoin<dnnl::sum>(y.desc, std::vector{factor}, std::vector{x.desc}),
             {{DNNL_ARG_MULTIPLE_SRC, x}, {DNNL_ARG_DST, y}});
}

}  // namespace

void AddSums(Table& table) {
  table.Add(WEIGHTED_SUM, WeightedSum);
  table.Add(CAST, Cast);
}

}  // namespace zooparity::onednn
