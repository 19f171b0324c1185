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

}  // namespace

void AddSums(Table& table) { table.Add(WEIGHTED_SUM, WeightedSum); }

}  // namespace zooparity::onednn
