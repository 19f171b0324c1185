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

  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    Terms terms;
    for (const auto& [coefficient, operand] : operands) {
      if (terms.count == Terms::kMost) {
        RETURN_IF_ERROR(CALL(LaunchWeightedSum, stream, terms, y.layout.capacity(), y(buffers)));
        terms = {1, {1}, {y(buffers)}};
      }
      terms.coefficients[terms.count] = coefficient;
      terms.values[terms.count++] = operand(buffers);
    }
    return CALL(LaunchWeightedSum, stream, terms, y.layout.capacity(), y(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddSums(Table& table) { table.Add(WEIGHTED_SUM, WeightedSum); }

}  // namespace zooparity::cudnn
