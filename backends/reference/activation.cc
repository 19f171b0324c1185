#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void Relu(const Call& call) {
  const Input& x = call.inputs[0];
  for (int64_t i = 0; i < x.size(); ++i) call.outputs[0][i] = x[i] < 0 ? 0 : x[i];
}

void ReluBackward(const Call& call) {
  const Input &y = call.inputs[0], &dy = call.inputs[1];
  for (int64_t i = 0; i < y.size(); ++i) call.outputs[0][i] = y[i] > 0 ? dy[i] : 0;
}

struct Point {
  double value;
  double slope;
};

Point Clipped(double x, double least, double most) {
  return {std::min(std::max(x, least), most), x > least && x < most ? 1.0 : 0.0};
}

// x times a gate, by the product rule.
Point Gated(double x, const Point& gate) { return {x * gate.value, gate.value + x * gate.slope}; }

Point Sigmoid(double x) {
  const double y = 1 / (1 + std::exp(-x));
  return {y, y * (1 - y)};
}

Point HardSigmoid(double x, double alpha, double beta) {
  const Point clipped = Clipped(alpha * x + beta, 0, 1);
  return {clipped.value, alpha * clipped.slope};
}

Point Evaluate(const Activation& activation, double x) {
  using std::numbers::pi;
  switch (activation.function()) {
    case Activation::CLIP:
      return Clipped(x, activation.alpha(), activation.beta());
    case Activation::LEAKY_RELU:
      return x > 0 ? Point{x, 1} : Point{activation.alpha() * x, activation.alpha()};
    case Activation::SIGMOID:
      return Sigmoid(x);
    case Activation::TANH:
      return {std::tanh(x), 1 - std::tanh(x) * std::tanh(x)};
    case Activation::SILU:
      return Gated(x, Sigmoid(x));
    case Activation::GELU:
      return Gated(
          x, {(1 + std::erf(x / std::sqrt(2))) / 2, std::exp(-x * x / 2) / std::sqrt(2 * pi)});
    case Activation::GELU_TANH: {
      const double t = std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x));
      return Gated(x,
                   {(1 + t) / 2, (1 - t * t) / 2 * std::sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x)});
    }
    case Activation::HARD_SIGMOID:
      return HardSigmoid(x, activation.alpha(), activation.beta());
    default:
      return Gated(x, HardSigmoid(x, 1.0 / 6, 0.5));
  }
}

void Activate(const Call& call) {
  const Input& x = call.inputs[0];
  const Activation& activation = call.operation.attributes().activation();
  for (int64_t i = 0; i < x.size(); ++i) call.outputs[0][i] = Evaluate(activation, x[i]).value;
}

void ActivateBackward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[2];
  const Activation& activation = call.operation.attributes().activation();
  for (int64_t i = 0; i < x.size(); ++i)
    call.outputs[0][i] = dy[i] * Evaluate(activation, x[i]).slope;
}

}  // namespace

void AddActivations(Table& table) {
  table.Add(RELU, Relu);
  table.Add(RELU_BACKWARD, ReluBackward);
  table.Add(ACTIVATION, Activate);
  table.Add(ACTIVATION_BACKWARD, ActivateBackward);
}

}  // namespace zooparity::reference
