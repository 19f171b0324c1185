#include <algorithm>

#include "backends/audit/rules.h"

// y is judged from the side's own mean and variance, and dx from its own dgamma and dbeta. So the
// error of a long sum is charged once, to that sum, and the bounds on the images stay sharp.

namespace zooparity::audit {
namespace {

double CountPerChannel(const Nchw& shape) { return static_cast<double>(shape.n * shape.pixels()); }

double InverseDeviation(const Evidence& evidence, double variance) {
  return 1 / std::sqrt(variance + evidence.operation.attributes().epsilon());
}

Expectation Normalized(const Evidence& evidence, const Recorded& mean, const Recorded& variance) {
  const Recorded &x = evidence.inputs[0], &gamma = evidence.inputs[1], &beta = evidence.inputs[2];
  const Rounding rounding = evidence.rounding;
  Expectation y(evidence, 0, kNormalization);
  for (int64_t c = 0; c < x.shape.c; ++c) {
    const double scale = gamma[c] * InverseDeviation(evidence, variance[c]), center = mean[c],
                 shift = beta[c];
    y.headroom =
        std::max({y.headroom, std::sqrt(variance[c]), InverseDeviation(evidence, variance[c])});
    x.shape.ForEachInChannel(
        c, [&](int64_t i) { y.Set(i, NormalizedValue(x[i], center, scale, shift, rounding)); });
  }
  return y;
}

Expectations Training(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &own_mean = evidence.outputs[1];
  const Rounding& rounding = evidence.rounding;
  const double count = CountPerChannel(x.shape);
  Expectation means(evidence, 1, kChannelSum), variances(evidence, 2, kChannelSum);
  means.headroom = variances.headroom = count;
  for (int64_t c = 0; c < x.shape.c; ++c) {
    const BoundedValue sum = SumOverChannel(x.shape, c, rounding, [&](int64_t i) { return x[i]; });
    const double mean = sum.exact / count;
    means.Set(c, {mean, sum.bound / count});

    const BoundedValue squares = SumOverChannel(
        x.shape, c, rounding, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    variances.Set(c, VarianceOf(squares, count, mean, own_mean[c], rounding));
  }
  Expectations expectations = Only(std::move(means));
  expectations.push_back(std::move(variances));
  expectations.push_back(Normalized(evidence, own_mean, evidence.outputs[2]));
  return expectations;
}

Expectations Inference(const Evidence& evidence) {
  return Only(Normalized(evidence, evidence.inputs[3], evidence.inputs[4]));
}

Expectations Backward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1], &gamma = evidence.inputs[2];
  const Rounding rounding = evidence.rounding;
  const double count = CountPerChannel(x.shape);
  Expectation dx(evidence, 0, kNormalization), dgamma(evidence, 1, kChannelSum),
      dbeta(evidence, 2, kChannelSum);
  for (int64_t c = 0; c < x.shape.c; ++c) {
    const double mean = evidence.inputs[3][c],
                 inverse = InverseDeviation(evidence, evidence.inputs[4][c]);
    dbeta.Set(c, SumOverChannel(x.shape, c, rounding, [&](int64_t i) { return dy[i]; }));
    const BoundedValue centered =
        SumOverChannel(x.shape, c, rounding, [&](int64_t i) { return dy[i] * (x[i] - mean); });
    dgamma.Set(c, {centered.exact * inverse, centered.bound * inverse + count * rounding.tiny});
    dgamma.headroom = std::max(dgamma.headroom, 1 / inverse);

    const double scale = gamma[c] * inverse;
    const double slope = evidence.outputs[1][c] * inverse / count,
                 offset = evidence.outputs[2][c] / count;
    x.shape.ForEachInChannel(c, [&](int64_t i) {
      const double magnitude = std::abs(x[i]) + std::abs(mean);
      const double terms = std::abs(dy[i]) + std::abs(offset) + magnitude * std::abs(slope);
      dx.Set(i, {scale * (dy[i] - offset - (x[i] - mean) * slope),
                 rounding.unit * std::abs(scale) * terms +
                     rounding.tiny * (1 + std::abs(scale)) * (1 + magnitude * (1 + inverse))});
    });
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
