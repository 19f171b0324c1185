#include <cmath>

#include "backends/audit/rules.h"
#include "backends/audit/sums.h"

namespace zooparity::audit {
namespace {

Expectations Multiply(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &factor = evidence.inputs[1];
  const Rounding& rounding = evidence.rounding;
  Expectation y(evidence, 0, kWorstCase);
  x.shape.ForEachWith(factor.shape, [&](int64_t i, int64_t j) {
    const double product = x[i] * factor[j], underflow = 1 + std::abs(x[i]) + std::abs(factor[j]);
    y.Set(i, {product, rounding.unit * std::abs(product) + rounding.tiny * underflow});
  });
  return Only(std::move(y));
}

Expectations Add(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &term = evidence.inputs[1];
  const Rounding& rounding = evidence.rounding;
  Expectation y(evidence, 0, kWorstCase);
  x.shape.ForEachWith(term.shape, [&](int64_t i, int64_t j) {
    const double sum = x[i] + term[j];
    y.Set(i, {sum, rounding.unit * std::abs(sum) + 2 * rounding.tiny});
  });
  return Only(std::move(y));
}

Expectations Reduce(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  Expectation y(evidence, 0, kChannelSum);
  y.SetAll(SumsOver(x.shape, evidence.outputs[0].shape, evidence.rounding, [&](int64_t i) {
    return evidence.inputs.size() > 1 ? x[i] * evidence.inputs[1][i] : x[i];
  }));
  return Only(std::move(y));
}

}  // namespace

void AddBroadcasts(Rules& rules) {
  rules[MULTIPLY] = Multiply;
  rules[BROADCAST_ADD] = Add;
  rules[REDUCE_SUM] = Reduce;
}

}  // namespace zooparity::audit
