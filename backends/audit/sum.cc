#include "backends/audit/rules.h"

namespace zooparity::audit {
namespace {

Expectations WeightedSum(const Evidence& evidence) {
  const Rounding rounding = evidence.rounding;
  // A term is rounded in its coefficient, in its product, and in each addition that follows.
  const auto roundings = static_cast<double>(evidence.inputs.size() + 1);
  Expectation y(evidence, 0, kWorstCase);
  for (int term = 0; term < std::ssize(evidence.inputs); ++term) {
    const Recorded& x = evidence.inputs[term];
    const double coefficient = evidence.operation.attributes().coefficients(term);
    // A coefficient too small for the format may become zero; so may an input or the product.
    const double unit = std::abs(coefficient) < rounding.tiny ? 1 : roundings * rounding.unit;
    const double underflow = rounding.tiny * (1 + std::abs(coefficient));
    for (int64_t i = 0; i < x.size(); ++i) {
      y.exact[i] += coefficient * x[i];
      y.bound[i] += unit * std::abs(coefficient * x[i]) + underflow;
    }
  }
  return Only(std::move(y));
}

}  // namespace

void AddSums(Rules& rules) { rules[WEIGHTED_SUM] = WeightedSum; }

}  // namespace zooparity::audit
