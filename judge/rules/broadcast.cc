#include <cmath>
#include <functional>

#include "judge/rules/rules.h"
#include "judge/rules/sums.h"

namespace zooparity::audit {
namespace {

Expectations Multiply(const Evidence& evidence) {
  const auto at = [rounding = evidence.rounding](double x, double factor) {
    const double product = x * factor, underflow = 1 + std::abs(x) + std::abs(factor);
    return BoundedValue{product, rounding.unit * std::abs(product) + rounding.tiny * underflow};
  };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0], evidence.inputs[1]));
}

Expectations Add(const Evidence& evidence) {
  const auto at = [rounding = evidence.rounding](double x, double term) {
    return BoundedValue{x + term, rounding.unit * std::abs(x + term) + 2 * rounding.tiny};
  };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0], evidence.inputs[1]));
}

Expectations Reduce(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& kept = evidence.outputs[0].shape();
  Expectation y(evidence, 0, kChannelSum);
  y.SetAll(evidence.inputs.size() > 1
               ? SumsOver(kept, evidence.rounding, std::multiplies<>(), x, evidence.inputs[1])
               : SumsOf(evidence, x, kept));
  return Only(std::move(y));
}

}  // namespace

void AddBroadcasts(Rules& rules) {
  rules[MULTIPLY] = Multiply;
  rules[BROADCAST_ADD] = Add;
  rules[REDUCE_SUM] = Reduce;
}

}  // namespace zooparity::audit
