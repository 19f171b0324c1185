#include <algorithm>
#include <cmath>
#include <numbers>

#include "judge/bounds/storage.h"
#include "judge/rules/elementwise.h"
#include "judge/rules/rules.h"

namespace zooparity::audit {
namespace {

Expectations Relu(const Evidence& evidence) {
  const auto at = [rounding = evidence.rounding](double x) { return ReluValue(x, rounding); };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0]));
}

Expectations ReluBackward(const Evidence& evidence) {
  const auto at = [rounding = evidence.rounding](double y, double dy, double recorded) {
    return ReluGradient(y, dy, recorded, rounding);
  };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0], evidence.inputs[1],
                          evidence.outputs[0]));
}

// The smooth functions are built round a gate of size 1: a sigmoid, tanh or erf. Libraries compute
// it by a polynomial, to within this many units of 1.
constexpr double kGateUnits = 8;

// A function at one point. The errors that rounding may give are in units.
struct Local {
  double value, value_units;
  double slope, slope_units;
};

Local TimesX(double x, const Local& gate) {
  return {x * gate.value, std::abs(x) * (gate.value_units + 2), gate.value + x * gate.slope,
          gate.value_units + 2 + std::abs(x) * (gate.slope_units + 2 * std::abs(gate.slope))};
}

// Of an argument z that moves `rate` times as fast as x. The slope may be computed from the value.
Local Logistic(double z, double rate = 1) {
  const double small = std::exp(-std::abs(z)), value = (z < 0 ? small : 1) / (1 + small);
  return {value, kGateUnits, rate * small / (1 + small) / (1 + small), rate * (kGateUnits + 2)};
}

Local Ramp(double x, double alpha, double beta) {
  const double line = alpha * x + beta;
  return {std::clamp(line, 0.0, 1.0),
          3 * std::min(std::abs(alpha * x), 1 + std::abs(beta)) + 2 * std::abs(beta),
          line > 0 && line < 1 ? alpha : 0, 2 * std::abs(alpha)};
}

// Kept out of the vectorised loops, which would each hold several copies of it.
[[gnu::noinline]] Local At(const Activation& activation, double x) {
  constexpr double kCubic = 0.044715,
                   kRootOf8OverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const double alpha = activation.alpha(), beta = activation.beta();
  switch (activation.function()) {
    case Activation::CLIP: {
      const double value = std::min(std::max(x, alpha), beta);
      return {value, std::abs(value), x > alpha && x < beta ? 1.0 : 0.0, 0};
    }
    case Activation::LEAKY_RELU:
      return x > 0 ? Local{x, 0, 1, 0}
                   : Local{alpha * x, 2 * std::abs(alpha * x), alpha, 2 * std::abs(alpha)};
    case Activation::SIGMOID:
      return Logistic(x);
    case Activation::TANH:
      return {std::tanh(x), kGateUnits * std::min(1.0, std::abs(x)), 4 * Logistic(2 * x).slope,
              2 * kGateUnits + 2};
    case Activation::SILU:
      return TimesX(x, Logistic(x));
    case Activation::GELU:
      return TimesX(x, {std::erfc(-x / std::numbers::sqrt2) / 2, kGateUnits,
                        kRootOf8OverPi / 4 * std::exp(-x * x / 2), kGateUnits});
    case Activation::GELU_TANH:
      return TimesX(x, Logistic(kRootOf8OverPi * x * (1 + kCubic * x * x),
                                kRootOf8OverPi * (1 + 3 * kCubic * x * x)));
    case Activation::HARD_SIGMOID:
      return Ramp(x, alpha, beta);
    default:
      return TimesX(x, Ramp(x, 1.0 / 6, 0.5));
  }
}

double SteepestSlope(const Activation& activation) {
  switch (activation.function()) {
    case Activation::CLIP:
    case Activation::TANH:
      return 1;
    case Activation::LEAKY_RELU:
      return std::max(1.0, std::abs(activation.alpha()));
    case Activation::SIGMOID:
      return 0.25;
    case Activation::HARD_SIGMOID:
      return std::abs(activation.alpha());
    case Activation::HARD_SWISH:
      return 1.5;
    default:
      return 1.13;
  }
}

// How far from a corner x may be and still be taken for the other side of it; 0 if there is none.
double CornerWidth(const Activation& activation, double x, const Rounding& rounding) {
  switch (activation.function()) {
    case Activation::HARD_SIGMOID:
      if (activation.alpha() == 0) return 0;
      return 4 * rounding.unit *
             (std::abs(x) + (1 + std::abs(activation.beta())) / std::abs(activation.alpha()));
    case Activation::CLIP:
    case Activation::LEAKY_RELU:
    case Activation::HARD_SWISH:
      return 8 * rounding.unit * std::abs(x) + 2 * rounding.tiny;
    default:
      return 0;
  }
}

Expectations ActivateForward(const Evidence& evidence) {
  const Activation& activation = evidence.operation.attributes().activation();
  const Rounding& rounding = evidence.rounding;
  const double underflow =
      rounding.tiny *
      (1 + std::abs(activation.function() == Activation::LEAKY_RELU ? activation.alpha() : 0));
  const auto at = [&activation, unit = rounding.unit, underflow](double x) {
    const Local local = At(activation, x);
    return BoundedValue{local.value, unit * local.value_units + underflow};
  };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0]));
}

// Libraries take these two slopes from the stored y, which in 16 bits is far from exact.
double SlopeFromResult(const Activation& activation, double y, double otherwise) {
  if (activation.function() == Activation::SIGMOID) return y * (1 - y);
  return activation.function() == Activation::TANH ? 1 - y * y : otherwise;
}

Expectations ActivateBackward(const Evidence& evidence) {
  const auto at = [&activation = evidence.operation.attributes().activation(),
                   rounding = evidence.rounding, type = evidence.outputs[0].type()](
                      double x, double y, double dy, double recorded) {
    const Local local = At(activation, x);
    const double bound = rounding.unit * local.slope_units * std::abs(dy) + rounding.tiny;
    const auto error = [&](double slope) {
      return std::abs(dy * slope - recorded) - RoundingRoom(type, recorded, dy * slope);
    };
    double slope = local.slope;
    if (error(slope) > bound) {
      const double width = CornerWidth(activation, x, rounding);
      slope =
          std::ranges::min({slope, At(activation, x - width).slope, At(activation, x + width).slope,
                            IsNarrow(type) ? SlopeFromResult(activation, y, slope) : slope},
                           {}, error);
    }
    return BoundedValue{dy * slope, bound + 2 * rounding.unit * std::abs(dy * slope)};
  };
  return Only(Elementwise(evidence, 0, kWorstCase, at, evidence.inputs[0], evidence.inputs[1],
                          evidence.inputs[2], evidence.outputs[0]));
}

}  // namespace

// The function's own bound is a worst case, so it keeps its factor under typical limits.
void Activate(const Activation& activation, const Rounding& rounding, Expectation& expected) {
  const double slope = SteepestSlope(activation);
  for (int64_t i = 0; i < std::ssize(expected.exact); ++i) {
    const Local local = At(activation, expected.exact[i]);
    expected.Set(i, {local.value,
                     slope * expected.bound[i] +
                         kWorstCase.element * (rounding.unit * local.value_units + rounding.tiny)});
  }
}

void AddActivations(Rules& rules) {
  rules[RELU] = Relu;
  rules[RELU_BACKWARD] = ReluBackward;
  rules[ACTIVATION] = ActivateForward;
  rules[ACTIVATION_BACKWARD] = ActivateBackward;
}

}  // namespace zooparity::audit
