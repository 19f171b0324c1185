#include <algorithm>

#include "backends/audit/rules.h"

namespace zooparity::audit {
namespace {

// A vectorised exp is a polynomial, good to a few units of its result. It also inherits the
// rounding of its argument, which is a unit for each 1 of that argument's size.
constexpr double kExpUnits = 8;
// The absolute error of log. oneDNN's goes through a table, and alone it is up to 73 units off.
constexpr double kLogUnits = 80;

int64_t LabelOf(const Evidence& evidence, int64_t sample) {
  return static_cast<int64_t>(evidence.inputs[1][sample]);
}

Expectation LogSoftmax(const Evidence& evidence) {
  const Recorded& logits = evidence.inputs[0];
  const int64_t classes = logits.shape.c;
  Expectation expected(evidence, 0, kWorstCase);
  for (int64_t n = 0; n < logits.shape.n; ++n) {
    const std::span<const double> row(&logits.values[n * classes], classes);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (const double logit : row) sum += std::exp(logit - largest);
    const double log_sum = std::log(sum);
    // The sum's relative error is its logarithm's absolute one, and a term can be lost whole.
    const double shared = static_cast<double>(classes) + kExpUnits * (1 + log_sum) + kLogUnits +
                          2 * std::abs(largest);
    for (int64_t c = 0; c < classes; ++c) {
      expected.Set(n * classes + c, {row[c] - largest - log_sum,
                                     evidence.rounding.unit * (shared + 2 * std::abs(row[c]))});
    }
  }
  return expected;
}

Expectations CrossEntropy(const Evidence& evidence) {
  Expectations expectations = Only(LogSoftmax(evidence));
  const Recorded& own = evidence.outputs[0];
  const auto batch = static_cast<double>(own.shape.n);
  double sum = 0, magnitude = 0;
  for (int64_t n = 0; n < own.shape.n; ++n) {
    const double log_probability = own[own.shape.Index(n, LabelOf(evidence, n))];
    sum -= log_probability;
    magnitude += std::abs(log_probability);
  }
  expectations.emplace_back(evidence, 1, kWorstCase)
      .Set(0, {sum / batch, (batch + 1) * (evidence.rounding.unit * magnitude / batch +
                                           evidence.rounding.tiny)});
  return expectations;
}

Expectations CrossEntropyBackward(const Evidence& evidence) {
  const Recorded& log_probabilities = evidence.inputs[0];
  const Nchw& shape = log_probabilities.shape;
  const Rounding& rounding = evidence.rounding;
  const auto batch = static_cast<double>(shape.n);
  Expectation dlogits(evidence, 0, kWorstCase);
  for (int64_t i = 0; i < log_probabilities.size(); ++i) {
    const double probability = std::exp(log_probabilities[i]);
    const double target = i % shape.c == LabelOf(evidence, i / shape.c) ? 1 : 0;
    const double units =
        (kExpUnits + 3 + std::abs(log_probabilities[i])) * probability + 2 * target;
    // oneDNN's exp returns zero from a few times the smallest normal number down.
    dlogits.Set(
        i, {(probability - target) / batch, rounding.unit * units / batch + 4 * rounding.tiny});
  }
  return Only(std::move(dlogits));
}

}  // namespace

void AddLosses(Rules& rules) {
  rules[CROSS_ENTROPY] = CrossEntropy;
  rules[CROSS_ENTROPY_BACKWARD] = CrossEntropyBackward;
}

}  // namespace zooparity::audit
