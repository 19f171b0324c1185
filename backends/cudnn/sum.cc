#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/kernels.h"

namespace zooparity::cudnn {
namespace {

absl::Status WeightedSum(KernelBuilder& kernel) {
  kernel.Name("cuda:weighted_sum");
  const auto& coefficients = kernel.problem().operation.attributes().coefficients();
  const Memory y = kernel.Output(0, kernel.Input(0).layout);
  std::vector<std::pair<float, Memory>> operands;
  operands.reserve(coefficients.size());
  for (int i = 0; i < coefficients.size(); ++i) {
    operands.emplace_back(static_cast<float>(coefficients[i]), kernel.Input(i, y.layout));
  }

  // A running sum keeps all its bits.
  const bool needs_scratch = IsNarrow(y.type) && operands.size() > Terms::kMost;
  const Memory partial = needs_scratch ? kernel.Scratch(y.shape, y.layout) : y;

  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    Terms terms;
    for (const auto& [coefficient, operand] : operands) {
      if (terms.count == Terms::kMost) {
        RETURN_IF_ERROR(
            CALL(LaunchWeightedSum, stream, terms, y.layout.capacity(), partial.Typed(buffers)));
        terms = {1, {1}, {partial.Typed(buffers)}};
      }
      terms.coefficients[terms.count] = coefficient;
      terms.values[terms.count++] = operand.Typed(buffers);
    }
    return CALL(LaunchWeightedSum, stream, terms, y.layout.capacity(), y.Typed(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddSums(Table& table) {
  table.Add(WEIGHTED_SUM, WeightedSum);
  table.Add(CAST, WeightedSum);
}

}  // namespace zooparity::cudnn
