#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void WeightedSum(const Call& call) {
  const Output& y = call.outputs[0];
  for (int term = 0; term < std::ssize(call.inputs); ++term) {
    const double coefficient = call.operation.attributes().coefficients(term);
    for (int64_t i = 0; i < y.size(); ++i) y[i] += coefficient * call.inputs[term][i];
  }
}

}  // namespace

void AddSums(Table& table) {
  table.Add(WEIGHTED_SUM, WeightedSum);
  table.Add(CAST, WeightedSum);
}

}  // namespace zooparity::reference
