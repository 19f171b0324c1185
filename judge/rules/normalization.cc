#include <cmath>
#include <vector>

#include "judge/rules/rules.h"
#include "judge/rules/sums.h"

// Batch, instance, layer and group norm, with the statistics that frameworks keep. The bounds are
// those of batch_norm.cc.

namespace zooparity::audit {
namespace {

using Sums = std::vector<BoundedValue>;

double CountPerSum(const Recorded& x, const Recorded& sums) {
  return static_cast<double>(x.size()) / static_cast<double>(sums.size());
}

Expectations Forward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &mean = evidence.outputs[1],
                 &inverse = evidence.outputs[2];
  const Rounding rounding = evidence.rounding;
  const Moments moments = MomentsOf(evidence, x, mean);
  Expectation means(evidence, 1, kChannelSum), inverses(evidence, 2, kChannelSum);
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

  const auto at = [rounding](double value, double gamma, double beta, double center, double scale) {
    return NormalizedValue(value, center, gamma * scale, beta, rounding);
  };
  Expectations expectations = Only(std::move(means));
  expectations.push_back(std::move(inverses));
  expectations.push_back(Elementwise(evidence, 0, kNormalization, at, x, evidence.inputs[1],
                                     evidence.inputs[2], mean, inverse));
  return expectations;
}

// As in batch norm, whose sums over x and dy then serve all its gradients.
bool HasOneForEachSum(const Recorded& factors, const Nchw& kept) {
  return factors.shape().axes() == kept.axes();
}

// Of a sum whose terms are each multiplied by `factor`, before or after they are added.
BoundedValue Scaled(BoundedValue sum, double factor, double count, const Rounding& rounding) {
  return {factor * sum.exact, std::abs(factor) * sum.bound + count * rounding.tiny};
}

// The sums of dy gamma.
Sums Offsets(const Evidence& evidence, const Recorded& gammas, const Nchw& kept) {
  const Recorded& dys = evidence.inputs[1];
  if (!HasOneForEachSum(gammas, kept))
    return SumsOver(kept, evidence.rounding, std::multiplies<>(), dys, gammas);
  Sums sums = SumsOf(evidence, dys, kept);
  for (int64_t j = 0; j < gammas.size(); ++j)
    sums[j] = Scaled(sums[j], gammas[j], CountPerSum(dys, gammas), evidence.rounding);
  return sums;
}

// As below, where the three factors have one element for each sum.
Sums FactoredProjections(const Evidence& evidence, const Recorded& gammas, const Recorded& means,
                         const Recorded& inverses) {
  const Recorded &xs = evidence.inputs[0], &dys = evidence.inputs[1];
  const double count = CountPerSum(xs, means);
  const Sums offsets = SumsOf(evidence, dys, means.shape());
  Sums sums = CenteredProductsOf(evidence, xs, dys, means);
  for (int64_t j = 0; j < means.size(); ++j) {
    const double factor = gammas[j] * inverses[j];
    sums[j] = Scaled(sums[j], factor, count, evidence.rounding);
    sums[j].bound += 2 * Scaled(offsets[j], factor * means[j], count, evidence.rounding).bound;
  }
  return sums;
}

// The sums of dy gamma (x - mean) inverse. A kernel may sum with x and without it, and take the
// mean off afterwards.
Sums Projections(const Evidence& evidence, const Recorded& gammas, const Recorded& means,
                 const Recorded& inverses, const Nchw& kept) {
  if (HasOneForEachSum(gammas, kept) && HasOneForEachSum(means, kept) &&
      HasOneForEachSum(inverses, kept))
    return FactoredProjections(evidence, gammas, means, inverses);
  const Recorded &xs = evidence.inputs[0], &dys = evidence.inputs[1];
  Sums sums = SumsOver(
      kept, evidence.rounding,
      [](double x, double dy, double gamma, double mean, double inverse) {
        return dy * gamma * (x - mean) * inverse;
      },
      xs, dys, gammas, means, inverses);
  const Sums offsets = SumsOver(
      kept, evidence.rounding,
      [](double dy, double gamma, double mean, double inverse) {
        return dy * gamma * mean * inverse;
      },
      dys, gammas, means, inverses);
  for (size_t j = 0; j < sums.size(); ++j) sums[j].bound += 2 * offsets[j].bound;
  return sums;
}

// One part of each sum, over its number of terms.
Recorded Averaged(const Sums& sums, double BoundedValue::*part, double count, const Nchw& shape) {
  Values values;
  for (const BoundedValue& sum : sums) values.push_back(sum.*part / count);
  return {shape, std::move(values)};
}

Expectations BackwardData(const Evidence& evidence) {
  const Recorded &xs = evidence.inputs[0], &dys = evidence.inputs[1], &gammas = evidence.inputs[2],
                 &means = evidence.inputs[3], &inverses = evidence.inputs[4];
  const Nchw& kept = means.shape();
  const double count = CountPerSum(xs, means);
  const Sums offsets = Offsets(evidence, gammas, kept),
             slopes = Projections(evidence, gammas, means, inverses, kept);
  const auto at = [rounding = evidence.rounding](double x, double dy, double gamma, double mean,
                                                 double inverse, double offset, double offset_bound,
                                                 double slope, double slope_bound) {
    const double g = dy * gamma, normalized = (x - mean) * inverse,
                 magnitude = (std::abs(x) + std::abs(mean)) * inverse;
    const double own =
                     rounding.unit * (std::abs(g) + std::abs(offset) + magnitude * std::abs(slope)),
                 of_sums = offset_bound + std::abs(normalized) * slope_bound;
    return BoundedValue{inverse * (g - offset - normalized * slope),
                        std::abs(inverse) * (own + of_sums) +
                            rounding.tiny * (1 + std::abs(inverse)) * (1 + std::abs(magnitude))};
  };
  Expectation dx = Elementwise(evidence, 0, kNormalization, at, xs, dys, gammas, means, inverses,
                               Averaged(offsets, &BoundedValue::exact, count, kept),
                               Averaged(offsets, &BoundedValue::bound, count, kept),
                               Averaged(slopes, &BoundedValue::exact, count, kept),
                               Averaged(slopes, &BoundedValue::bound, count, kept));
  dx.headroom = count;
  return Only(std::move(dx));
}

Expectations BackwardScale(const Evidence& evidence) {
  Expectation dgamma(evidence, 0, kChannelSum);
  const Nchw& kept = evidence.outputs[0].shape();
  dgamma.SetAll(Projections(evidence, ByChannel({1}).BroadcastTo(kept), evidence.inputs[2],
                            evidence.inputs[3], kept));
  return Only(std::move(dgamma));
}

Expectations RunningVariance(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &old = evidence.inputs[2];
  const auto& coefficients = evidence.operation.attributes().coefficients();
  const Sums variances = MomentsOf(evidence, x, evidence.inputs[1]).variances;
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
