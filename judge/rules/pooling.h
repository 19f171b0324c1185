#ifndef ZOOPARITY_JUDGE_RULES_POOLING_H_
#define ZOOPARITY_JUDGE_RULES_POOLING_H_

#include <cmath>
#include <limits>
#include <vector>

#include "judge/rules/primitives.h"

namespace zooparity::audit::pooling {

// The most windows that share one pixel.
double Overlap(const Operation& operation);

// What an average pooling divides each window's sum by.
std::vector<double> DivisorsOf(const Operation& operation, const Windowing& windowing);

// The rule for max pooling's gradient, which allows any choice among tied maxima. A pixel's partial
// sums may each be rounded by `sum_unit` more than fp32 would round them.
Expectation MaxGradient(const Evidence& evidence, double sum_unit);
Expectations MaxBackward(const Evidence& evidence);

// What one window adds to the gradient of a pixel: its share, and the bound on that.
ZOOPARITY_HOST_DEVICE inline Pair WithShare(Pair sum, double share, double roundings,
                                            const Rounding& rounding) {
  return {sum.first + share,
          sum.second + (roundings * rounding.unit * std::abs(share) + rounding.tiny)};
}

// Folds a window into its largest value, and the first pixel that has it.
struct FindMaximum {
  ZOOPARITY_KERNEL Pair operator()(Pair best, Link link, double x) const {
    return {Larger(best.first, x), x > best.first ? link.other : best.second};
  }
};

struct AsBoundedValue {
  ZOOPARITY_KERNEL BoundedValue operator()(Pair sum, int /*pixel*/) const {
    return {sum.first, sum.second};
  }
};

template <typename Operand>
Windowing WindowingOf(const Operation& operation, const Operand& x, const Operand& y) {
  return {Slides::Of(operation), x.shape(), y.shape()};
}

template <typename E>
void Max(E& e, const EvidenceFor<E>& evidence) {
  const auto& x = evidence.inputs[0];
  const double tiny = evidence.rounding.tiny;
  const auto finish = [=] ZOOPARITY_KERNEL(Pair best, int /*pixel*/) {
    return BoundedValue{best.first, tiny};
  };
  e.Expect(0, kWorstCase,
           e.OverWindows(WindowingOf(evidence.operation, x, evidence.outputs[0]),
                         Direction::kForward, {-INFINITY, 0}, FindMaximum(), finish, x));
}

// Most kernels choose each window's first maximum. With that choice there is one right answer.
template <typename E>
void ScreenMaxBackward(E& e, const EvidenceFor<E>& evidence) {
  const auto &x = evidence.inputs[0], &dy = evidence.inputs[2];
  if (x.shape().pixels() > std::numeric_limits<int>::max()) return;
  const Windowing windowing = WindowingOf(evidence.operation, x, dy);
  const auto choose = [] ZOOPARITY_KERNEL(Pair best, int /*pixel*/) {
    return BoundedValue{best.second, 0};
  };
  const auto choices = e.StoredIndices(
      dy.shape(),
      e.OverWindows(windowing, Direction::kForward, {-INFINITY, 0}, FindMaximum(), choose, x));
  const double overlap = Overlap(evidence.operation);
  const Rounding rounding = evidence.rounding;
  const auto step = [=] ZOOPARITY_KERNEL(Pair sum, Link link, double gradient, double choice) {
    const Pair given = WithShare(sum, gradient, overlap, rounding);
    const bool is_chosen = choice == link.own;
    return Pair{is_chosen ? given.first : sum.first, is_chosen ? given.second : sum.second};
  };
  e.Expect(0, kWorstCase,
           e.OverWindows(windowing, Direction::kBackward, {}, step, AsBoundedValue(), dy, choices));
}

template <typename E>
void Average(E& e, const EvidenceFor<E>& evidence) {
  const auto& x = evidence.inputs[0];
  const Windowing windowing = WindowingOf(evidence.operation, x, evidence.outputs[0]);
  const double* const divisors = e.Constant(DivisorsOf(evidence.operation, windowing));
  const Rounding rounding = evidence.rounding;
  const auto step = [] ZOOPARITY_KERNEL(Pair sums, Link /*link*/, double value) {
    return Pair{sums.first + value, sums.second + std::abs(value)};
  };
  const auto finish = [=] ZOOPARITY_KERNEL(Pair sums, int pixel) {
    const double divisor = divisors[pixel];
    return BoundedValue{sums.first / divisor,
                        (divisor + 1) * (rounding.unit * sums.second / divisor + rounding.tiny)};
  };
  e.Expect(0, kWorstCase, e.OverWindows(windowing, Direction::kForward, {}, step, finish, x));
}

template <typename E>
void AverageBackward(E& e, const EvidenceFor<E>& evidence) {
  const auto& dy = evidence.inputs[2];
  const Windowing windowing = WindowingOf(evidence.operation, evidence.outputs[0], dy);
  const double* const divisors = e.Constant(DivisorsOf(evidence.operation, windowing));
  const double roundings = Overlap(evidence.operation) + 1;
  const Rounding rounding = evidence.rounding;
  const auto step = [=] ZOOPARITY_KERNEL(Pair sum, Link link, double gradient) {
    return WithShare(sum, gradient / divisors[link.other], roundings, rounding);
  };
  e.Expect(0, kWorstCase,
           e.OverWindows(windowing, Direction::kBackward, {}, step, AsBoundedValue(), dy));
}

inline bool HasOverlap(const Operation& operation) { return Overlap(operation) > 1; }

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[MAX_POOL] = {Max<E>};
  rules[MAX_POOL_BACKWARD] = Rule<E>{OnHost<E, MaxBackward>}
                                 .WithScreen(ScreenMaxBackward<E>)
                                 .WithPartialSums(HasOverlap, MaxGradient);
  rules[AVERAGE_POOL] = Rule<E>{Average<E>}.WithPartialSums(Always);
  rules[AVERAGE_POOL_BACKWARD] = Rule<E>{AverageBackward<E>}.WithPartialSums(HasOverlap);
}

}  // namespace zooparity::audit::pooling

#endif  // ZOOPARITY_JUDGE_RULES_POOLING_H_
