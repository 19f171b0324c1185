#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/audit/elements.h"
#include "backends/audit/rules.h"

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

Expectations RectifiedGradients(const Evidence& evidence) {
  const Values& y = evidence.inputs[5].values();
  Values dy = evidence.inputs[1].values();
  std::ranges::transform(dy, y, dy.begin(),
                         [](double gradient, double value) { return value > 0 ? gradient : 0; });
  Evidence passed = evidence;
  passed.inputs[1] = Recorded(evidence.inputs[1].shape(), std::move(dy));
  return ExpectationsOf(BATCH_NORM_BACKWARD, passed);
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
