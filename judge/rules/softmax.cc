#include "judge/rules/softmax.h"

#include <algorithm>
#include <cmath>

#include "judge/rules/rules.h"

namespace zooparity::audit {
namespace {

// The absolute error of log. oneDNN's goes through a table, and alone it is up to 73 units off.
constexpr double kLogUnits = 80;

// oneDNN's exp returns zero from a few times the smallest normal number down.
double ExpUnderflow(const Rounding& rounding) { return 4 * rounding.tiny; }

Expectations LogSoftmax(const Evidence& evidence) { return Only(LogSoftmaxOf(evidence)); }

// The absolute error of a logarithm is the relative one of its value.
Expectations Softmax(const Evidence& evidence) {
  Expectation y = LogSoftmaxOf(evidence);
  for (int64_t i = 0; i < std::ssize(y.exact); ++i) {
    const double exact = std::exp(y.exact[i]);
    // What is masked gets nothing; so may a row that is masked whole.
    const bool is_masked =
        evidence.inputs[0][i] == -INFINITY && (exact == 0 || evidence.outputs[0][i] == 0);
    y.Set(i, is_masked ? BoundedValue{0, 0}
                       : BoundedValue{exact, exact * y.bound[i] + ExpUnderflow(evidence.rounding)});
  }
  return Only(std::move(y));
}

Expectations Backward(const Evidence& evidence) {
  const Recorded &y = evidence.inputs[0], &dy = evidence.inputs[1];
  const bool is_logarithm = evidence.operation.opcode() == LOG_SOFTMAX_BACKWARD;
  const Rounding& rounding = evidence.rounding;
  const auto count = static_cast<double>(y.shape().c);
  Expectation dx(evidence, 0, kWorstCase);
  y.shape().ForEachAcrossChannels([&](const Indices& row) {
    double sum = 0, magnitude = 0;
    for (const int64_t i : row) {
      const double term = is_logarithm ? dy[i] : y[i] * dy[i];
      sum += term;
      magnitude += std::abs(term);
    }
    for (const int64_t i : row) {
      const double probability = is_logarithm ? std::exp(y[i]) : y[i],
                   own = is_logarithm ? dy[i] : y[i] * dy[i];
      const double units = count + 2 + (is_logarithm ? kExpUnits + std::abs(y[i]) : 0);
      dx.Set(i, {own - probability * sum,
                 rounding.unit * (2 * std::abs(own) + units * std::abs(probability) * magnitude) +
                     ExpUnderflow(rounding) * (count + magnitude + std::abs(dy[i]))});
    }
  });
  return Only(std::move(dx));
}

}  // namespace

Expectation LogSoftmaxOf(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  Expectation expected(evidence, 0, kWorstCase);
  x.shape().ForEachAcrossChannels([&](const Indices& row) {
    const double largest = x[std::ranges::max(row, {}, [&](int64_t i) { return x[i]; })];
    double sum = 0;
    for (const int64_t i : row) sum += std::exp(x[i] - largest);
    const double log_sum = std::log(sum);
    // The sum's relative error is its logarithm's absolute one, and a term can be lost whole.
    const double shared = static_cast<double>(row.size()) + kExpUnits * (1 + log_sum) + kLogUnits +
                          2 * std::abs(largest);
    for (const int64_t i : row) {
      expected.Set(
          i, {x[i] - largest - log_sum, evidence.rounding.unit * (shared + 2 * std::abs(x[i]))});
    }
  });
  return expected;
}

void AddSoftmax(Rules& rules) {
  rules[SOFTMAX] = Softmax;
  rules[LOG_SOFTMAX] = LogSoftmax;
  rules[SOFTMAX_BACKWARD] = rules[LOG_SOFTMAX_BACKWARD] = Backward;
}

}  // namespace zooparity::audit
