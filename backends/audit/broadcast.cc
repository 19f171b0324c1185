#include <cmath>

#include "backends/audit/rules.h"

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

// The terms are sorted into one channel for each sum, which is then bounded as a bias's gradient
// is.
Expectations Reduce(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& kept = evidence.outputs[0].shape;
  const int64_t sums = evidence.outputs[0].size(), samples = x.shape.n / kept.n;
  const Nchw sorted({samples, sums, x.size() / sums / samples});
  Values terms(x.size());
  std::vector<int64_t> counts(sums);
  x.shape.ForEachWith(kept, [&](int64_t i, int64_t j) {
    const int64_t position = counts[j]++;
    terms[sorted.Index(position / sorted.h, j, position % sorted.h)] =
        evidence.inputs.size() > 1 ? x[i] * evidence.inputs[1][i] : x[i];
  });
  Expectation y(evidence, 0, kChannelSum);
  for (int64_t j = 0; j < sums; ++j)
    y.Set(j, SumOverChannel(sorted, j, evidence.rounding, [&](int64_t i) { return terms[i]; }));
  return Only(std::move(y));
}

}  // namespace

void AddBroadcasts(Rules& rules) {
  rules[MULTIPLY] = Multiply;
  rules[BROADCAST_ADD] = Add;
  rules[REDUCE_SUM] = Reduce;
}

}  // namespace zooparity::audit
