#ifndef ZOOPARITY_JUDGE_RULES_ACTIVATION_H_
#define ZOOPARITY_JUDGE_RULES_ACTIVATION_H_

#include <cmath>

#include "judge/bounds/room.h"
#include "judge/rules/activation_functions.h"
#include "judge/rules/primitives.h"

namespace zooparity::audit::activation {

// A selection is exact, but for a subnormal that is flushed to zero.
template <typename E>
void Relu(E& e, const EvidenceFor<E>& evidence) {
  const double tiny = evidence.rounding.tiny;
  const auto at = [=] ZOOPARITY_KERNEL(double x) { return BoundedValue{Larger(x, 0), tiny}; };
  e.Expect(0, kWorstCase, e.Elementwise(at, evidence.inputs[0]));
}

template <typename E>
void ReluBackward(E& e, const EvidenceFor<E>& evidence) {
  const double tiny = evidence.rounding.tiny;
  const auto at = [=] ZOOPARITY_KERNEL(double y, double dy, double recorded) {
    // A subnormal y may have been read as zero.
    const double threshold = recorded == 0 ? tiny : 0;
    return BoundedValue{y > threshold ? dy : 0, tiny};
  };
  e.Expect(0, kWorstCase,
           e.Elementwise(at, evidence.inputs[0], evidence.inputs[1], evidence.outputs[0]));
}

template <typename E>
void Forward(E& e, const EvidenceFor<E>& evidence) {
  const ActivationFunction function(evidence.attributes().activation());
  const double unit = evidence.rounding.unit, underflow = function.Underflow(evidence.rounding);
  const auto at = [=] ZOOPARITY_KERNEL(double x) {
    const Local local = function.At(x);
    return BoundedValue{local.value, unit * local.value_units + underflow};
  };
  e.Expect(0, kWorstCase, e.Elementwise(at, evidence.inputs[0]));
}

// At a corner either slope is right. So is the slope of a narrow y, which is far from exact.
template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  const ActivationFunction function(evidence.attributes().activation());
  const Rounding rounding = evidence.rounding;
  const Room room(evidence.outputs[0].type());
  const bool is_narrow = IsNarrow(evidence.outputs[0].type());
  const auto at = [=] ZOOPARITY_KERNEL(double x, double y, double dy, double recorded) {
    const Local local = function.At(x);
    const double bound = rounding.unit * local.slope_units * std::abs(dy) + rounding.tiny;
    const auto error = [&](double slope) {
      return std::abs(dy * slope - recorded) - room.At(recorded, dy * slope);
    };
    const auto nearer = [&](double a, double b) { return error(b) < error(a) ? b : a; };
    double slope = local.slope;
    if (error(slope) > bound) {
      const double width = function.CornerWidth(x, rounding);
      slope = nearer(nearer(slope, function.At(x - width).slope), function.At(x + width).slope);
      if (is_narrow) slope = nearer(slope, function.SlopeFromResult(y, slope));
    }
    return BoundedValue{dy * slope, bound + 2 * rounding.unit * std::abs(dy * slope)};
  };
  e.Expect(0, kWorstCase,
           e.Elementwise(at, evidence.inputs[0], evidence.inputs[1], evidence.inputs[2],
                         evidence.outputs[0]));
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[RELU] = {Relu<E>};
  rules[RELU_BACKWARD] = {ReluBackward<E>};
  rules[ACTIVATION] = {Forward<E>};
  rules[ACTIVATION_BACKWARD] = {Backward<E>};
}

}  // namespace zooparity::audit::activation

#endif  // ZOOPARITY_JUDGE_RULES_ACTIVATION_H_
