#include <algorithm>

#include "judge/rules/rules.h"
#include "judge/rules/sums.h"

// y is judged from the side's own mean and variance, and dx from its own dgamma and dbeta. So the
// error of a long sum is charged once, to that sum, and the bounds on the images stay sharp.

namespace zooparity::audit {
namespace {

Values InverseDeviations(const Evidence& evidence, const Recorded& variance) {
  Values inverses = variance.values();
  for (double& value : inverses)
    value = 1 / std::sqrt(value + evidence.operation.attributes().epsilon());
  return inverses;
}

Recorded ProductsByChannel(const Recorded& factors, Values others, double divisor = 1) {
  for (int64_t c = 0; c < factors.size(); ++c) others[c] = factors[c] * others[c] / divisor;
  return ByChannel(std::move(others));
}

Expectation Normalized(const Evidence& evidence, const Recorded& mean, const Recorded& variance) {
  const Recorded &x = evidence.inputs[0], &gamma = evidence.inputs[1], &beta = evidence.inputs[2];
  const Values inverses = InverseDeviations(evidence, variance);
  Expectation y = Elementwise(
      evidence, 0, kNormalization,
      [rounding = evidence.rounding](double value, double center, double scale, double shift) {
        return NormalizedValue(value, center, scale, shift, rounding);
      },
      x, ByChannel(mean.values()), ProductsByChannel(gamma, inverses), ByChannel(beta.values()));
  for (int64_t c = 0; c < x.shape().c; ++c)
    y.headroom = std::max({y.headroom, std::sqrt(variance[c]), inverses[c]});
  return y;
}

Expectations Training(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &own_mean = evidence.outputs[1];
  const Moments moments = MomentsOf(evidence, x, ByChannel(own_mean.values()));
  Expectation means(evidence, 1, kChannelSum), variances(evidence, 2, kChannelSum);
  means.headroom = variances.headroom = static_cast<double>(RowsOf(x.shape()));
  means.SetAll(moments.means);
  variances.SetAll(moments.variances);
  Expectations expectations = Only(std::move(means));
  expectations.push_back(std::move(variances));
  expectations.push_back(Normalized(evidence, own_mean, evidence.outputs[2]));
  return expectations;
}

Expectations Inference(const Evidence& evidence) {
  return Only(Normalized(evidence, evidence.inputs[3], evidence.inputs[4]));
}

Expectation DataGradient(const Evidence& evidence, const Recorded& means, const Values& inverses) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1], &gamma = evidence.inputs[2];
  const auto count = static_cast<double>(RowsOf(x.shape()));
  const auto at = [rounding = evidence.rounding](double value, double gradient, double mean,
                                                 double inverse, double scale, double slope,
                                                 double offset) {
    return NormalizedChannel{mean, inverse, scale, slope, offset}.Gradient(value, gradient,
                                                                           rounding);
  };
  return Elementwise(evidence, 0, kNormalization, at, x, dy, means, ByChannel(inverses),
                     ProductsByChannel(gamma, inverses),
                     ProductsByChannel(evidence.outputs[1], inverses, count),
                     ProductsByChannel(evidence.outputs[2], Values(inverses.size(), 1), count));
}

Expectations Backward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1],
                 means = ByChannel(evidence.inputs[3].values());
  const Rounding& rounding = evidence.rounding;
  const auto count = static_cast<double>(RowsOf(x.shape()));
  const Values inverses = InverseDeviations(evidence, evidence.inputs[4]);
  Expectation dx = DataGradient(evidence, means, inverses), dgamma(evidence, 1, kChannelSum),
              dbeta(evidence, 2, kChannelSum);
  dbeta.SetAll(SumsOf(evidence, dy, means.shape()));
  const std::vector<BoundedValue> centered = CenteredProductsOf(evidence, x, dy, means);
  for (int64_t c = 0; c < x.shape().c; ++c) {
    dgamma.Set(c, GammaGradient(centered[c], inverses[c], count, rounding));
    dgamma.headroom = std::max(dgamma.headroom, 1 / inverses[c]);
  }
  dx.headroom = count * dgamma.headroom;
  Expectations expectations = Only(std::move(dgamma));
  expectations.push_back(std::move(dbeta));
  expectations.push_back(std::move(dx));
  return expectations;
}

}  // namespace

void AddBatchNorm(Rules& rules) {
  rules[BATCH_NORM_TRAINING] = Training;
  rules[BATCH_NORM_INFERENCE] = Inference;
  rules[BATCH_NORM_BACKWARD] = Backward;
}

}  // namespace zooparity::audit
