#ifndef ZOOPARITY_JUDGE_RULES_NORMALIZATION_H_
#define ZOOPARITY_JUDGE_RULES_NORMALIZATION_H_

#include <cmath>

#include "judge/rules/normalization_backward.h"
#include "judge/rules/normalization_operands.h"
#include "judge/rules/sums.h"

// Batch, instance, layer and group norm. y is judged from the side's own statistics. So the error
// of a long sum is charged once, to that sum, and the bound on y stays sharp.

namespace zooparity::audit::normalization {

struct Moments {
  const BoundedValue* means;
  // The biased ones.
  const BoundedValue* variances;
};

// In the shape of the side's own means.
template <typename E>
Moments MomentsOf(E& e, const EvidenceFor<E>& evidence) {
  const auto& x = evidence[Role::kX];
  const typename E::Operand own = Aligned(e, evidence, Role::kMean);
  const Rounding rounding = evidence.rounding;
  const Nchw& kept = own.shape();
  const double count = TermsPerSum(x, kept);
  const BoundedValue* const sums = SumsOfElements(e, x, kept, rounding);
  const auto* const means = Map<BoundedValue>(e, own.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    return BoundedValue{sums[j].exact / count, sums[j].bound / count};
  });
  const auto* const centers =
      Map<double>(e, own.size(), [=] ZOOPARITY_KERNEL(int64_t j) { return means[j].exact; });
  const auto term = [] ZOOPARITY_KERNEL(double value, double mean) {
    return (value - mean) * (value - mean);
  };
  const BoundedValue* const squares = e.Shared(SumOf::kSquaredDeviations, {x}, kept, rounding, [&] {
    return Sums(e, e.Terms(kept, term, x, e.Array(centers, kept)), rounding);
  });
  const auto own_means = e.Elements(own);
  return {means, Map<BoundedValue>(e, own.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
            return VarianceOf(squares[j], count, centers[j], own_means[j], rounding);
          })};
}

// A streaming variance starts from a mean of 0. So it squares the mean, however small the variance.
ZOOPARITY_HOST_DEVICE inline double HeadroomBeside(double mean, double otherwise,
                                                   const Rounding& rounding) {
  return mean * mean > rounding.largest ? INFINITY : otherwise;
}

template <typename E>
void ExpectStatistics(E& e, const EvidenceFor<E>& evidence) {
  const Moments moments = MomentsOf(e, evidence);
  const double count = TermsPerSum(evidence[Role::kX], evidence[Role::kMean].shape());
  ExpectSums(e, evidence.OutputOf(Role::kMean), moments.means);
  AllowHeadroom(e, count);
  const BoundedValue *const means = moments.means, *const variances = moments.variances;
  const Rounding rounding = evidence.rounding;
  const double epsilon = evidence.attributes().epsilon(), unit = rounding.unit;
  if (RecordsVariance(evidence)) {
    const bool is_batch_norm = IsVector(evidence.operation, Role::kVariance);
    e.ExpectAt(evidence.OutputOf(Role::kVariance), kChannelSum,
               [=] ZOOPARITY_KERNEL(Coordinates at) {
                 return is_batch_norm ? variances[at.index]
                                      : AsRecovered(variances[at.index], epsilon, unit);
               });
    e.AllowHeadroom(evidence[Role::kMean].size(), [=] ZOOPARITY_KERNEL(int64_t j) {
      return HeadroomBeside(means[j].exact, count, rounding);
    });
    return;
  }
  e.ExpectAt(
      evidence.OutputOf(Role::kInverseDeviation), kChannelSum,
      [=] ZOOPARITY_KERNEL(Coordinates at) {
        const double shifted = variances[at.index].exact + epsilon, exact = 1 / std::sqrt(shifted);
        // The sum with epsilon, the root and the division are each rounded.
        return BoundedValue{exact, exact * (variances[at.index].bound / shifted / 2 + 2 * unit)};
      });
  e.AllowHeadroom(evidence[Role::kMean].size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    const double shifted = variances[j].exact + epsilon;
    return HeadroomBeside(means[j].exact, count * shifted * std::sqrt(shifted), rounding);
  });
}

// The statistics are outputs in training, and inputs in inference. A fused ReLU only shrinks
// errors.
template <typename E>
void Forward(E& e, const EvidenceFor<E>& evidence) {
  if (evidence.HasOutput(Role::kMean)) ExpectStatistics(e, evidence);
  const Factors deviations = InverseDeviations(e, evidence);
  const Rounding rounding = evidence.rounding;
  const double least = HasFusedRelu(evidence.operation) ? 0 : -INFINITY;
  const auto at = [=] ZOOPARITY_KERNEL(double x, double gamma, double beta, double mean,
                                       double inverse) {
    const BoundedValue y = Normalized(x, mean, gamma * inverse, beta, rounding);
    return BoundedValue{Larger(y.exact, least), y.bound};
  };
  const double* const inverses = deviations.values;
  e.Expect(evidence.OutputOf(Role::kY), kNormalization,
           e.Elementwise(at, evidence[Role::kX], Aligned(e, evidence, Role::kGamma),
                         Aligned(e, evidence, Role::kBeta), Aligned(e, evidence, Role::kMean),
                         e.Array(inverses, deviations.shape)));
  if (!RecordsVariance(evidence)) return;
  // The kernel works out the deviation and its inverse, and either may be large.
  const auto variances = e.Elements(evidence[Role::kVariance]);
  e.AllowHeadroom(deviations.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    return Larger(inverses[j], std::sqrt(variances[j]));
  });
}

template <typename E>
void RunningVariance(E& e, const EvidenceFor<E>& evidence) {
  const BoundedValue* const variances = MomentsOf(e, evidence).variances;
  const auto olds = e.Elements(evidence[Role::kOther]);
  const double of_old = evidence.attributes().coefficients(0),
               of_new = evidence.attributes().coefficients(1);
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(0, kChannelSum, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const double old = olds[at.index], added = of_new * variances[at.index].exact;
    // The first coefficient is 1 less a rounded momentum, so its error is a unit of 1.
    return BoundedValue{of_old * old + added,
                        std::abs(of_new) * variances[at.index].bound +
                            rounding.unit * (std::abs(old) + 2 * std::abs(added)) + rounding.tiny};
  });
  AllowHeadroom(e, TermsPerSum(evidence[Role::kX], evidence[Role::kOther].shape()));
}

// The weight and the bias of the one convolution that equals a convolution and its batch norm.
template <typename E>
void Fold(E& e, const EvidenceFor<E>& evidence) {
  const bool has_bias = evidence.HasInput(Role::kBias);
  const auto weights = e.Elements(evidence[Role::kWeight]),
             biases = e.Elements(evidence[Role::kBias]), gamma = e.Elements(evidence[Role::kGamma]),
             beta = e.Elements(evidence[Role::kBeta]), mean = e.Elements(evidence[Role::kMean]);
  const double* const inverses = InverseDeviations(e, evidence).values;
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    // Epsilon, the sum, the root, the quotient and the product.
    constexpr double kRoundings = 5;
    const double scale = gamma[at.sample] * inverses[at.sample],
                 weight = weights.At(at.sample, at.channel, at.pixel);
    return BoundedValue{scale * weight,
                        kRoundings * rounding.unit * std::abs(scale * weight) +
                            rounding.tiny * (1 + std::abs(scale) + std::abs(weight))};
  });
  e.ExpectAt(1, kNormalization, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const int64_t c = at.index;
    return Normalized(has_bias ? biases[c] : 0, mean[c], gamma[c] * inverses[c], beta[c], rounding);
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  for (const Opcode opcode :
       {NORMALIZE, BATCH_NORM_TRAINING, BATCH_NORM_INFERENCE, BATCH_NORM_RELU_TRAINING,
        BATCH_NORM_RELU_INFERENCE, LAYER_NORM, GROUP_NORM})
    rules[opcode] = {Forward<E>};
  for (const Opcode opcode :
       {NORMALIZE_BACKWARD_DATA, NORMALIZE_BACKWARD_SCALE, BATCH_NORM_BACKWARD,
        BATCH_NORM_RELU_BACKWARD, LAYER_NORM_BACKWARD, GROUP_NORM_BACKWARD})
    rules[opcode] = {Backward<E>};
  rules[RUNNING_VARIANCE] = {RunningVariance<E>};
  rules[FOLD_BATCH_NORM] = {Fold<E>};
}

}  // namespace zooparity::audit::normalization

#endif  // ZOOPARITY_JUDGE_RULES_NORMALIZATION_H_
