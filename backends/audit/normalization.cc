#include <cmath>
#include <vector>

#include "backends/audit/rules.h"
#include "backends/audit/sums.h"

// Batch, instance, layer and group norm, with the statistics that frameworks keep. The bounds are
// those of batch_norm.cc.

namespace zooparity::audit {
namespace {

using Sums = std::vector<BoundedValue>;

// With a value for each element of `shape`.
Values Spread(const Recorded& part, const Nchw& shape) {
  Values values(shape.n * shape.c * shape.pixels());
  shape.ForEachWith(part.shape, [&](int64_t i, int64_t j) { values[i] = part[j]; });
  return values;
}

double CountPerSum(const Recorded& x, const Recorded& sums) {
  return static_cast<double>(x.size()) / static_cast<double>(sums.size());
}

struct Moments {
  Sums means;
  Sums variances;
};

Moments MomentsOf(const Recorded& x, const Recorded& own_mean, const Rounding& rounding) {
  const double count = CountPerSum(x, own_mean);
  Moments moments{SumsOver(x.shape, own_mean.shape, rounding, [&](int64_t i) { return x[i]; })};
  for (BoundedValue& mean : moments.means) mean = {mean.exact / count, mean.bound / count};
  Values centered(x.size());
  x.shape.ForEachWith(own_mean.shape,
                      [&](int64_t i, int64_t j) { centered[i] = x[i] - moments.means[j].exact; });
  moments.variances = SumsOver(x.shape, own_mean.shape, rounding,
                               [&](int64_t i) { return centered[i] * centered[i]; });
  for (int64_t j = 0; j < own_mean.size(); ++j)
    moments.variances[j] =
        VarianceOf(moments.variances[j], count, moments.means[j].exact, own_mean[j], rounding);
  return moments;
}

Expectations Forward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &mean = evidence.outputs[1],
                 &inverse = evidence.outputs[2];
  const Rounding rounding = evidence.rounding;
  const Moments moments = MomentsOf(x, mean, rounding);
  Expectation y(evidence, 0, kNormalization), means(evidence, 1, kChannelSum),
      inverses(evidence, 2, kChannelSum);
  means.headroom = CountPerSum(x, mean);
  means.SetAll(moments.means);
  for (int64_t j = 0; j < mean.size(); ++j) {
    const auto [variance, bound] = moments.variances[j];
    const double shifted = variance + evidence.operation.attributes().epsilon(),
                 exact = 1 / std::sqrt(shifted);
    // The sum with epsilon, the root and the division are each rounded.
    inverses.Set(j, {exact, exact * (bound / shifted / 2 + 2 * rounding.unit)});
    inverses.headroom = std::max(inverses.headroom, means.headroom * shifted / exact);
  }

  const Values gamma = Spread(evidence.inputs[1], x.shape),
               beta = Spread(evidence.inputs[2], x.shape);
  x.shape.ForEachWith(mean.shape, [&](int64_t i, int64_t j) {
    y.Set(i, NormalizedValue(x[i], mean[j], gamma[i] * inverse[j], beta[i], rounding));
  });
  Expectations expectations = Only(std::move(means));
  expectations.push_back(std::move(inverses));
  expectations.push_back(std::move(y));
  return expectations;
}

// The sums of g (x - mean) inverse. A kernel may sum g x and g apart, and take the mean off
// afterwards.
Sums Projections(const Evidence& evidence, const Values& g, const Recorded& mean,
                 const Recorded& inverse, const Nchw& kept) {
  const Recorded& x = evidence.inputs[0];
  Values terms(x.size());
  x.shape.ForEachWith(
      mean.shape, [&](int64_t i, int64_t j) { terms[i] = g[i] * (x[i] - mean[j]) * inverse[j]; });
  Sums sums = SumsOver(x.shape, kept, evidence.rounding, [&](int64_t i) { return terms[i]; });

  x.shape.ForEachWith(mean.shape,
                      [&](int64_t i, int64_t j) { terms[i] = g[i] * mean[j] * inverse[j]; });
  const Sums offsets =
      SumsOver(x.shape, kept, evidence.rounding, [&](int64_t i) { return terms[i]; });
  for (size_t j = 0; j < sums.size(); ++j) sums[j].bound += 2 * offsets[j].bound;
  return sums;
}

Expectations BackwardData(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1], &gamma = evidence.inputs[2],
                 &mean = evidence.inputs[3], &inverse = evidence.inputs[4];
  const Rounding rounding = evidence.rounding;
  const double count = CountPerSum(x, mean);
  Values g(x.size());
  x.shape.ForEachWith(gamma.shape, [&](int64_t i, int64_t j) { g[i] = dy[i] * gamma[j]; });
  const Sums offsets = SumsOver(x.shape, mean.shape, rounding, [&](int64_t i) { return g[i]; }),
             slopes = Projections(evidence, g, mean, inverse, mean.shape);
  Expectation dx(evidence, 0, kNormalization);
  dx.headroom = count;
  x.shape.ForEachWith(mean.shape, [&](int64_t i, int64_t j) {
    const double offset = offsets[j].exact / count, slope = slopes[j].exact / count,
                 normalized = (x[i] - mean[j]) * inverse[j],
                 magnitude = (std::abs(x[i]) + std::abs(mean[j])) * inverse[j];
    const double own = rounding.unit *
                       (std::abs(g[i]) + std::abs(offset) + magnitude * std::abs(slope)),
                 of_sums = (offsets[j].bound + std::abs(normalized) * slopes[j].bound) / count;
    dx.Set(i, {inverse[j] * (g[i] - offset - normalized * slope),
               std::abs(inverse[j]) * (own + of_sums) +
                   rounding.tiny * (1 + std::abs(inverse[j])) * (1 + std::abs(magnitude))});
  });
  return Only(std::move(dx));
}

Expectations BackwardScale(const Evidence& evidence) {
  Expectation dgamma(evidence, 0, kChannelSum);
  dgamma.SetAll(Projections(evidence, evidence.inputs[1].values, evidence.inputs[2],
                            evidence.inputs[3], evidence.outputs[0].shape));
  return Only(std::move(dgamma));
}

Expectations RunningVariance(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &old = evidence.inputs[2];
  const auto& coefficients = evidence.operation.attributes().coefficients();
  const Sums variances = MomentsOf(x, evidence.inputs[1], evidence.rounding).variances;
  Expectation y(evidence, 0, kChannelSum);
  y.headroom = CountPerSum(x, old);
  for (int64_t j = 0; j < old.size(); ++j) {
    const double added = coefficients[1] * variances[j].exact;
    // The first coefficient is 1 less a rounded momentum, so its error is a unit of 1.
    y.Set(j, {coefficients[0] * old[j] + added,
              std::abs(coefficients[1]) * variances[j].bound +
                  evidence.rounding.unit * (std::abs(old[j]) + 2 * std::abs(added)) +
                  evidence.rounding.tiny});
  }
  return Only(std::move(y));
}

}  // namespace

void AddNormalizations(Rules& rules) {
  rules[NORMALIZE] = Forward;
  rules[NORMALIZE_BACKWARD_DATA] = BackwardData;
  rules[NORMALIZE_BACKWARD_SCALE] = BackwardScale;
  rules[RUNNING_VARIANCE] = RunningVariance;
}

}  // namespace zooparity::audit
