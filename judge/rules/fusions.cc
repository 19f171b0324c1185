#include <algorithm>
#include <cmath>
#include <utility>

#include "judge/bounds/elements.h"
#include "judge/bounds/storage.h"
#include "judge/rules/rules.h"

// What lies inside a fused kernel is never recorded. So its result is judged from the kernel's
// inputs, and the bound of each part is carried through the parts that follow.
namespace zooparity::audit {
namespace {

Expectations Convolution(const Evidence& evidence) {
  Expectations expectations = ExpectationsOf(CONVOLUTION, evidence);
  const Attributes& attributes = evidence.operation.attributes();
  if (attributes.has_activation())
    Activate(attributes.activation(), evidence.rounding, expectations[0]);
  return expectations;
}

Expectations Fold(const Evidence& evidence) {
  // Of epsilon, the sum, the root, the quotient and the product.
  constexpr double kRoundings = 5;
  const Recorded &weight = evidence.inputs[0], &gamma = evidence.inputs[1],
                 &beta = evidence.inputs[2], &mean = evidence.inputs[3],
                 &variance = evidence.inputs[4];
  const Rounding& rounding = evidence.rounding;
  const int64_t length = weight.size() / gamma.size();
  Expectation weights(evidence, 0, kWorstCase), biases(evidence, 1, kNormalization);
  for (int64_t c = 0; c < gamma.size(); ++c) {
    const double scale =
        gamma[c] / std::sqrt(variance[c] + evidence.operation.attributes().epsilon());
    for (int64_t i = c * length; i < (c + 1) * length; ++i) {
      const double underflow = rounding.tiny * (1 + std::abs(scale) + std::abs(weight[i]));
      weights.Set(i, {scale * weight[i],
                      kRoundings * rounding.unit * std::abs(scale * weight[i]) + underflow});
    }
    const double bias = evidence.inputs.size() > 5 ? evidence.inputs[5][c] : 0;
    biases.Set(c, NormalizedValue(bias, mean[c], scale, beta[c], rounding));
  }
  Expectations expectations = Only(std::move(weights));
  expectations.push_back(std::move(biases));
  return expectations;
}

template <Opcode kBatchNorm>
Expectations NormalizeAndRectify(const Evidence& evidence) {
  Expectations expectations = ExpectationsOf(kBatchNorm, evidence);
  // The image comes after its statistics.
  Expectation& y = expectations.back();
  y.fill = [normalize = std::move(y.fill)](const Place& place, BoundedTile& tile) {
    normalize(place, tile);
    ForEachElement(place, [&tile](int row, int lane) {
      tile.exact[row][lane] = Larger(tile.exact[row][lane], 0);
    });
  };
  return expectations;
}

// What a ReLU let through of dy.
struct Passed {
  Values dy;
  // By channel: what may or may not have gone into dgamma and dbeta.
  Values gamma_doubt, beta_doubt;
};

// A kernel may decide from y before it is stored, or work y out again. So where y is within
// rounding of 0 it is free, and its dx tells what it chose.
void FollowChoicesAtZero(const Evidence& evidence, int64_t c, Passed& passed) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1], &dx = evidence.outputs[0];
  const Rounding& rounding = evidence.rounding;
  const double gamma = evidence.inputs[2][c], mean = evidence.inputs[3][c],
               beta = evidence.inputs[6][c];
  // Then y is beta, in any arithmetic.
  if (gamma == 0) return;
  const double inverse =
      1 / std::sqrt(evidence.inputs[4][c] + evidence.operation.attributes().epsilon());
  const auto count = static_cast<double>(RowsOf(x.shape()));
  const NormalizedChannel channel{mean, inverse, gamma * inverse,
                                  evidence.outputs[1][c] * inverse / count,
                                  evidence.outputs[2][c] / count};
  const double stored_as_zero = RoundingRoom(evidence.inputs[5].type(), 0, 1);

  x.shape().ForEachInChannel(c, [&](int64_t i) {
    const BoundedValue y = NormalizedValue(x[i], mean, channel.scale, beta, rounding);
    if (std::abs(y.exact) > kNormalization.element * y.bound + stored_as_zero) return;
    const auto excess = [&](double gradient) {
      const auto [exact, bound] = channel.Gradient(x[i], gradient, rounding);
      return std::abs(dx[i] - exact) - kNormalization.element * bound -
             RoundingRoom(dx.type(), dx[i], exact);
    };
    const double if_passed = excess(dy[i]), if_stopped = excess(0);
    passed.dy[i] = if_passed < if_stopped ? dy[i] : 0;
    if (if_passed > 0 || if_stopped > 0) return;
    passed.gamma_doubt[c] += std::abs(dy[i] * (x[i] - mean) * inverse);
    passed.beta_doubt[c] += std::abs(dy[i]);
  });
}

Expectations RectifiedGradients(const Evidence& evidence) {
  const Nchw& shape = evidence.inputs[1].shape();
  Passed passed{evidence.inputs[1].values(), Values(shape.c), Values(shape.c)};
  std::ranges::transform(passed.dy, evidence.inputs[5].values(), passed.dy.begin(),
                         [](double gradient, double y) { return y > 0 ? gradient : 0; });
  const bool has_beta = evidence.inputs.size() > 6;
  for (int64_t c = 0; has_beta && c < shape.c; ++c) FollowChoicesAtZero(evidence, c, passed);

  Evidence plain = evidence;
  plain.inputs[1] = Recorded(shape, std::move(passed.dy));
  Expectations expectations = ExpectationsOf(BATCH_NORM_BACKWARD, plain);
  for (int64_t c = 0; c < shape.c; ++c) {
    expectations[0].bound[c] += passed.gamma_doubt[c];
    expectations[1].bound[c] += passed.beta_doubt[c];
  }
  return expectations;
}

}  // namespace

void AddFusions(Rules& rules) {
  rules[FUSED_CONVOLUTION] = Convolution;
  rules[FOLD_BATCH_NORM] = Fold;
  rules[BATCH_NORM_RELU_TRAINING] = NormalizeAndRectify<BATCH_NORM_TRAINING>;
  rules[BATCH_NORM_RELU_INFERENCE] = NormalizeAndRectify<BATCH_NORM_INFERENCE>;
  rules[BATCH_NORM_RELU_BACKWARD] = RectifiedGradients;
}

}  // namespace zooparity::audit
