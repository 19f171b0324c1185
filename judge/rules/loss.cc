#include <algorithm>

#include "judge/rules/rules.h"
#include "judge/rules/softmax.h"

namespace zooparity::audit {
namespace {

// A trace may hold any number there.
bool IsLabel(const Evidence& evidence, int64_t sample, int64_t label) {
  return evidence.inputs[1][sample] == static_cast<double>(label);
}

Expectations CrossEntropy(const Evidence& evidence) {
  Expectations expectations = Only(LogSoftmaxOf(evidence));
  const Recorded& own = evidence.outputs[0];
  const auto batch = static_cast<double>(own.shape().n);
  double sum = 0, magnitude = 0;
  for (int64_t n = 0; n < own.shape().n; ++n) {
    double log_probability = NAN;
    for (int64_t c = 0; c < own.shape().c; ++c) {
      if (IsLabel(evidence, n, c)) log_probability = own[own.shape().Index(n, c)];
    }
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
  const Nchw& shape = log_probabilities.shape();
  const Rounding& rounding = evidence.rounding;
  const auto batch = static_cast<double>(shape.n);
  Expectation dlogits(evidence, 0, kWorstCase);
  for (int64_t i = 0; i < log_probabilities.size(); ++i) {
    const double probability = std::exp(log_probabilities[i]);
    const double target = IsLabel(evidence, i / shape.c, i % shape.c) ? 1 : 0;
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
