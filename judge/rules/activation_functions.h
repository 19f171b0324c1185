#ifndef ZOOPARITY_JUDGE_RULES_ACTIVATION_FUNCTIONS_H_
#define ZOOPARITY_JUDGE_RULES_ACTIVATION_FUNCTIONS_H_

#include <cmath>
#include <numbers>

#include "judge/bounds/bounds.h"
#include "zooparity/program.pb.h"

namespace zooparity::audit {

// A function at one point. The errors that rounding may give are in units.
struct Local {
  double value, value_units;
  double slope, slope_units;
};

// The message Activation as a value that a kernel can capture.
class ActivationFunction {
 public:
  explicit ActivationFunction(const Activation& activation)
      : function_(activation.function()), alpha_(activation.alpha()), beta_(activation.beta()) {}

  ZOOPARITY_HOST_DEVICE Local At(double x) const {
    if (function_ != Activation::CLIP) return Unclipped(x);
    const double value = Smaller(Larger(x, alpha_), beta_);
    return {value, std::abs(value), x > alpha_ && x < beta_ ? 1.0 : 0.0, 0};
  }

  double SteepestSlope() const {
    switch (function_) {
      case Activation::CLIP:
      case Activation::TANH:
        return 1;
      case Activation::LEAKY_RELU:
        return Larger(1, std::abs(alpha_));
      case Activation::SIGMOID:
        return 0.25;
      case Activation::HARD_SIGMOID:
        return std::abs(alpha_);
      case Activation::HARD_SWISH:
        return 1.5;
      default:
        return 1.13;
    }
  }

  // What flushing x or the result to zero may cost.
  double Underflow(const Rounding& rounding) const {
    return rounding.tiny * (1 + (function_ == Activation::LEAKY_RELU ? std::abs(alpha_) : 0));
  }

  // How far from a corner x may be and still be taken for the other side of it; 0 if there is none.
  ZOOPARITY_HOST_DEVICE double CornerWidth(double x, const Rounding& rounding) const {
    switch (function_) {
      case Activation::HARD_SIGMOID:
        if (alpha_ == 0) return 0;
        return 4 * rounding.unit * (std::abs(x) + (1 + std::abs(beta_)) / std::abs(alpha_));
      case Activation::CLIP:
      case Activation::LEAKY_RELU:
      case Activation::HARD_SWISH:
        return 8 * rounding.unit * std::abs(x) + 2 * rounding.tiny;
      default:
        return 0;
    }
  }

  // Libraries take the slopes of a sigmoid and of tanh from the stored y.
  ZOOPARITY_HOST_DEVICE double SlopeFromResult(double y, double otherwise) const {
    if (function_ == Activation::SIGMOID) return y * (1 - y);
    return function_ == Activation::TANH ? 1 - y * y : otherwise;
  }

 private:
  // The smooth functions are built round a gate of size 1: a sigmoid, tanh or erf. Libraries
  // compute it by a polynomial, to within this many units of 1.
  static constexpr double kGateUnits = 8;

  // Any function but a clip. It is kept out of the vectorised loops, which would each hold several
  // copies of it.
  [[gnu::noinline]] ZOOPARITY_HOST_DEVICE Local Unclipped(double x) const {
    constexpr double kCubic = 0.044715,
                     kRootOf8OverPi = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    switch (function_) {
      case Activation::LEAKY_RELU:
        return x > 0 ? Local{x, 0, 1, 0}
                     : Local{alpha_ * x, 2 * std::abs(alpha_ * x), alpha_, 2 * std::abs(alpha_)};
      case Activation::SIGMOID:
        return Logistic(x);
      case Activation::TANH:
        return {std::tanh(x), kGateUnits * Smaller(1, std::abs(x)), 4 * Logistic(2 * x).slope,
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
        return Ramp(x, alpha_, beta_);
      default:
        return TimesX(x, Ramp(x, 1.0 / 6, 0.5));
    }
  }

  ZOOPARITY_HOST_DEVICE static Local TimesX(double x, const Local& gate) {
    return {x * gate.value, std::abs(x) * (gate.value_units + 2), gate.value + x * gate.slope,
            gate.value_units + 2 + std::abs(x) * (gate.slope_units + 2 * std::abs(gate.slope))};
  }

  // z moves `rate` times as fast as x. The slope may be computed from the value.
  ZOOPARITY_HOST_DEVICE static Local Logistic(double z, double rate = 1) {
    const double small = std::exp(-std::abs(z)), value = (z < 0 ? small : 1) / (1 + small);
    return {value, kGateUnits, rate * small / (1 + small) / (1 + small), rate * (kGateUnits + 2)};
  }

  ZOOPARITY_HOST_DEVICE static Local Ramp(double x, double alpha, double beta) {
    const double line = alpha * x + beta;
    return {Smaller(Larger(line, 0), 1),
            3 * Smaller(std::abs(alpha * x), 1 + std::abs(beta)) + 2 * std::abs(beta),
            line > 0 && line < 1 ? alpha : 0, 2 * std::abs(alpha)};
  }

  Activation::Function function_;
  double alpha_, beta_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_ACTIVATION_FUNCTIONS_H_
