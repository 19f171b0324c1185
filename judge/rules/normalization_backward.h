#ifndef ZOOPARITY_JUDGE_RULES_NORMALIZATION_BACKWARD_H_
#define ZOOPARITY_JUDGE_RULES_NORMALIZATION_BACKWARD_H_

#include <cmath>
#include <vector>

#include "judge/bounds/room.h"
#include "judge/rules/normalization_operands.h"
#include "judge/rules/sums.h"

// The gradients of a normalisation, in either spelling.

namespace zooparity::audit::normalization {

// What dx takes from the group of elements that share their statistics.
struct Group {
  ZOOPARITY_HOST_DEVICE BoundedValue Gradient(double x, double dy, const Rounding& rounding) const {
    const double magnitude = std::abs(x) + std::abs(mean);
    const double terms = std::abs(dy) + std::abs(offset) + magnitude * std::abs(slope);
    return {scale * (dy - offset - (x - mean) * slope),
            rounding.unit * std::abs(scale) * terms +
                rounding.tiny * (1 + std::abs(scale)) * (1 + magnitude * slope_underflow)};
  }

  double mean, scale, slope, offset;
  // How far underflow may move the slope, in units of the smallest normal number.
  double slope_underflow;
};

// The arrays of each Group's members, for a side that recorded dgamma and dbeta.
struct OwnGroups {
  const double *scales, *slopes, *offsets;
};

template <typename E>
OwnGroups GroupsFromOwnSums(E& e, const EvidenceFor<E>& evidence, const Factors& deviations) {
  const auto gamma = e.Elements(evidence[Role::kGamma]),
             dgamma = e.Elements(evidence[Role::kDgamma]),
             dbeta = e.Elements(evidence[Role::kDbeta]);
  const double* const inverses = deviations.values;
  const double count = TermsPerSum(evidence[Role::kX], deviations.shape);
  const int64_t size = deviations.size();
  return {Map<double>(e, size, [=] ZOOPARITY_KERNEL(int64_t j) { return gamma[j] * inverses[j]; }),
          Map<double>(e, size,
                      [=] ZOOPARITY_KERNEL(int64_t j) { return dgamma[j] * inverses[j] / count; }),
          Map<double>(e, size, [=] ZOOPARITY_KERNEL(int64_t j) { return dbeta[j] / count; })};
}

// The operands that the gradients have in common.
template <typename Operand>
struct Gradients {
  Operand x, dy, mean;
  Factors inverses;
  Rounding rounding;
  // A kernel that is given the inverse deviation may sum dy x and dy, and take the mean off last.
  bool may_center_last;
  // Null, or for each channel what may or may not have gone into dgamma and into dbeta.
  const ChannelSurvey *gamma_doubt = nullptr, *beta_doubt = nullptr;
};

// A kernel may decide from y before it is stored, or work y out again. So where y is within
// rounding of 0 it is free, and its dx tells what it chose. This gives a positive number where dy
// passed, and a negative one where it did not. Its size is 2 where dx is too coarse to tell,
// else 1.
struct Choice {
  ZOOPARITY_KERNEL double operator()(double x, double dy, double y, double dx, double beta,
                                     double mean, double inverse, double scale, double slope,
                                     double offset) const {
    const Group group{mean, scale, slope, offset, 1 + inverse};
    const auto excess = [&](double gradient) {
      const BoundedValue expected = group.Gradient(x, gradient, rounding);
      return std::abs(dx - expected.exact) - limit * expected.bound - room.At(dx, expected.exact);
    };
    const BoundedValue again = Normalized(x, mean, scale, beta, rounding);
    // Without a scale, y is beta in any arithmetic.
    const double reach = scale == 0 ? -1 : limit * again.bound + stored_as_zero,
                 if_passed = excess(dy), if_stopped = excess(0),
                 size = Larger(if_passed, if_stopped) > 0 ? 1 : 2,
                 by_dx = if_passed < if_stopped ? size : -size, by_y = y > 0 ? 1 : -1;
    return std::abs(again.exact) <= reach ? by_dx : by_y;
  }

  Rounding rounding;
  Room room;
  double limit, stored_as_zero;
};

// Replaces dy by what a fused ReLU let through of it.
template <typename E>
void Rectify(E& e, const EvidenceFor<E>& evidence, const OwnGroups& groups,
             Gradients<typename E::Operand>& gradients) {
  const auto &x = gradients.x, &y = evidence[Role::kY], &dy = evidence[Role::kDy],
             &dx = evidence[Role::kDx];
  const Nchw& kept = gradients.inverses.shape;
  const auto passed = [] ZOOPARITY_KERNEL(double gradient, double gate) {
    return gate > 0 ? gradient : 0;
  };
  if (!evidence.HasInput(Role::kBeta)) {
    gradients.dy = e.Stored(dy.type(), e.Terms(kept, passed, dy, y));
    return;
  }
  const auto inverses = e.Array(gradients.inverses.values, kept);
  const Choice choice{evidence.rounding, Room(dx.type()), kNormalization.element,
                      Room(y.type()).At(0, 1)};
  const typename E::Operand choices =
      e.Stored(DATA_TYPE_F32, e.Terms(kept, choice, x, dy, y, dx, Aligned(e, evidence, Role::kBeta),
                                      gradients.mean, inverses, e.Array(groups.scales, kept),
                                      e.Array(groups.slopes, kept), e.Array(groups.offsets, kept)));
  const auto of_beta = [] ZOOPARITY_KERNEL(double chosen, double gradient) {
    return (std::abs(chosen) - 1) * std::abs(gradient);
  };
  const auto of_gamma = [] ZOOPARITY_KERNEL(double chosen, double gradient, double value,
                                            double mean, double inverse) {
    return (std::abs(chosen) - 1) * std::abs(gradient * (value - mean) * inverse);
  };
  gradients.dy = e.Stored(dy.type(), e.Terms(kept, passed, dy, choices));
  gradients.beta_doubt = e.Survey(e.Terms(kept, of_beta, choices, dy)).sums;
  gradients.gamma_doubt =
      e.Survey(e.Terms(kept, of_gamma, choices, dy, x, gradients.mean, inverses)).sums;
}

// A sum whose terms are each multiplied by `factor`, before or after they are added.
ZOOPARITY_HOST_DEVICE inline BoundedValue Scaled(BoundedValue sum, double factor,
                                                 double underflow) {
  return {factor * sum.exact, std::abs(factor) * sum.bound + underflow};
}

// The sums of dy gamma, for each group.
template <typename E>
const BoundedValue* Offsets(E& e, const Gradients<typename E::Operand>& gradients,
                            const typename E::Operand& gamma) {
  const Nchw& kept = gradients.mean.shape();
  if (gamma.shape().axes() != kept.axes())
    return SumsOfProducts(e, gradients.dy, gamma, kept, gradients.rounding);
  const BoundedValue* const sums = SumsOfElements(e, gradients.dy, kept, gradients.rounding);
  const auto gammas = e.Elements(gamma);
  const double underflow = TermsPerSum(gradients.x, kept) * gradients.rounding.tiny;
  return Map<BoundedValue>(e, gamma.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    return Scaled(sums[j], gammas[j], underflow);
  });
}

// Projections, where each sum has one gamma, one mean and one deviation, as in batch norm. The same
// two sums over x and dy then serve all the gradients.
template <typename E>
const BoundedValue* FactoredProjections(E& e, const Gradients<typename E::Operand>& gradients,
                                        const double* gammas) {
  const auto &x = gradients.x, &dy = gradients.dy, &mean = gradients.mean;
  const Rounding& rounding = gradients.rounding;
  const Nchw& kept = mean.shape();
  const auto term = [] ZOOPARITY_KERNEL(double value, double gradient, double center) {
    return gradient * (value - center);
  };
  const BoundedValue* const sums =
      e.Shared(SumOf::kCenteredProducts, {x, dy, mean}, kept, rounding,
               [&] { return Sums(e, e.Terms(kept, term, x, dy, mean), rounding); });
  const BoundedValue* const of_dy =
      gradients.may_center_last ? SumsOfElements(e, dy, kept, rounding) : nullptr;
  const auto means = e.Elements(mean);
  const double* const inverses = gradients.inverses.values;
  const double underflow = TermsPerSum(x, kept) * rounding.tiny;
  return Map<BoundedValue>(e, mean.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    const double factor = gammas[j] * inverses[j];
    BoundedValue sum = Scaled(sums[j], factor, underflow);
    if (of_dy != nullptr) sum.bound += 2 * Scaled(of_dy[j], factor * means[j], underflow).bound;
    return sum;
  });
}

// The sums of dy gamma (x - mean) inverse, in the shape `kept`.
template <typename E>
const BoundedValue* Projections(E& e, const Gradients<typename E::Operand>& gradients,
                                const Factors& gammas, const Nchw& kept) {
  const Factors& inverses = gradients.inverses;
  const Shape axes = kept.axes();
  if (gammas.shape.axes() == axes && gradients.mean.shape().axes() == axes &&
      inverses.shape.axes() == axes)
    return FactoredProjections(e, gradients, gammas.values);

  const auto gamma = e.Array(gammas.values, gammas.shape),
             inverse = e.Array(inverses.values, inverses.shape);
  const auto term = [] ZOOPARITY_KERNEL(double x, double dy, double factor, double mean,
                                        double scale) { return dy * factor * (x - mean) * scale; };
  const BoundedValue* const sums =
      Sums(e, e.Terms(kept, term, gradients.x, gradients.dy, gamma, gradients.mean, inverse),
           gradients.rounding);
  if (!gradients.may_center_last) return sums;
  const auto term_of_mean = [] ZOOPARITY_KERNEL(double dy, double factor, double mean,
                                                double scale) {
    return dy * factor * mean * scale;
  };
  const BoundedValue* const of_means =
      Sums(e, e.Terms(kept, term_of_mean, gradients.dy, gamma, gradients.mean, inverse),
           gradients.rounding);
  return Map<BoundedValue>(e, ElementCount(axes), [=] ZOOPARITY_KERNEL(int64_t j) {
    return BoundedValue{sums[j].exact, sums[j].bound + 2 * of_means[j].bound};
  });
}

// `doubts` may be null.
template <typename E>
void ExpectDoubtfulSums(E& e, int output, const BoundedValue* sums, const ChannelSurvey* doubts) {
  e.ExpectAt(output, kChannelSum, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const double doubt = doubts == nullptr ? 0 : doubts[at.index].total;
    return BoundedValue{sums[at.index].exact, sums[at.index].bound + doubt};
  });
}

// The sums of dy (x - mean) are larger than dgamma by the deviation.
template <typename E>
void AllowForDeviations(E& e, const Factors& deviations, double factor) {
  const double* const inverses = deviations.values;
  e.AllowHeadroom(deviations.size(),
                  [=] ZOOPARITY_KERNEL(int64_t j) { return factor * Larger(1, 1 / inverses[j]); });
}

// Those sums, with gamma in their terms, are larger than dx by the variance and by their length. A
// kernel may also multiply them by the cube of the inverse deviation, which can leave the range.
template <typename E>
void AllowForRowSums(E& e, const Factors& deviations, double count, double tiny) {
  const double* const inverses = deviations.values;
  e.AllowHeadroom(deviations.size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    const double square = inverses[j] * inverses[j];
    return square * std::abs(inverses[j]) < tiny ? INFINITY : count * Larger(1, 1 / square);
  });
}

// From the side's own dgamma and dbeta, so their errors are not charged a second time.
template <typename E>
void ExpectDxFromOwnSums(E& e, int output, const Gradients<typename E::Operand>& gradients,
                         const OwnGroups& groups) {
  const Nchw& kept = gradients.inverses.shape;
  const Rounding rounding = gradients.rounding;
  const auto at = [=] ZOOPARITY_KERNEL(double x, double dy, double mean, double inverse,
                                       double scale, double slope, double offset) {
    return Group{mean, scale, slope, offset, 1 + inverse}.Gradient(x, dy, rounding);
  };
  e.Expect(output, kNormalization,
           e.Elementwise(at, gradients.x, gradients.dy, gradients.mean,
                         e.Array(gradients.inverses.values, kept), e.Array(groups.scales, kept),
                         e.Array(groups.slopes, kept), e.Array(groups.offsets, kept)));
  AllowForDeviations(e, gradients.inverses, TermsPerSum(gradients.x, kept));
}

// One part of each sum, over its number of terms.
template <typename E>
const double* Averaged(E& e, const BoundedValue* sums, int64_t size, double count, bool of_bounds) {
  return Map<double>(e, size, [=] ZOOPARITY_KERNEL(int64_t j) {
    return (of_bounds ? sums[j].bound : sums[j].exact) / count;
  });
}

// The kernel's own sums are not recorded, so their bounds are carried into that of dx.
template <typename E>
void ExpectDxFromExactSums(E& e, int output, const Gradients<typename E::Operand>& gradients,
                           const typename E::Operand& gamma) {
  const Nchw& kept = gradients.mean.shape();
  const double count = TermsPerSum(gradients.x, kept);
  const BoundedValue *const offsets = Offsets(e, gradients, gamma), *const slopes = Projections(
                                                                        e, gradients,
                                                                        FactorsOf(e, gamma), kept);
  const auto averaged = [&](const BoundedValue* sums, bool of_bounds) {
    return e.Array(Averaged(e, sums, gradients.mean.size(), count, of_bounds), kept);
  };
  const Rounding rounding = gradients.rounding;
  const auto at = [=] ZOOPARITY_KERNEL(double x, double dy, double factor, double mean,
                                       double inverse, double offset, double offset_bound,
                                       double slope, double slope_bound) {
    const Group group{mean, inverse, slope * inverse, offset, std::abs(inverse)};
    BoundedValue dx = group.Gradient(x, dy * factor, rounding);
    // A kernel may multiply x and the mean by its own slope, and only then subtract them.
    const double reach = std::abs(x - mean) + 2 * rounding.unit * std::abs(mean);
    dx.bound += std::abs(inverse) * (offset_bound + reach * std::abs(inverse) * slope_bound);
    return dx;
  };
  e.Expect(output, kNormalization,
           e.Elementwise(at, gradients.x, gradients.dy, gamma, gradients.mean,
                         e.Array(gradients.inverses.values, gradients.inverses.shape),
                         averaged(offsets, false), averaged(offsets, true), averaged(slopes, false),
                         averaged(slopes, true)));
  AllowForRowSums(e, gradients.inverses, count, rounding.tiny);
}

// Expects whichever of dgamma, dbeta and dx the operation gives.
template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  Gradients<typename E::Operand> gradients{evidence[Role::kX],
                                           evidence[Role::kDy],
                                           Aligned(e, evidence, Role::kMean),
                                           InverseDeviations(e, evidence),
                                           evidence.rounding,
                                           !RecordsVariance(evidence)};
  // Only in batch norm are the gradients of gamma and beta the sums that dx needs.
  const bool has_own_sums = IsVector(evidence.operation, Role::kDgamma);
  const OwnGroups groups =
      has_own_sums ? GroupsFromOwnSums(e, evidence, gradients.inverses) : OwnGroups();
  if (HasFusedRelu(evidence.operation)) Rectify(e, evidence, groups, gradients);

  if (evidence.HasOutput(Role::kDgamma)) {
    const Nchw kept = Aligned(e, evidence, Role::kDgamma).shape();
    const Factors ones{e.Constant(std::vector<double>(ElementCount(kept.axes()), 1)), kept};
    ExpectDoubtfulSums(e, evidence.OutputOf(Role::kDgamma), Projections(e, gradients, ones, kept),
                       gradients.gamma_doubt);
    if (RecordsVariance(evidence)) AllowForDeviations(e, gradients.inverses, 1);
  }
  if (evidence.HasOutput(Role::kDbeta)) {
    const Nchw kept = Aligned(e, evidence, Role::kDbeta).shape();
    ExpectDoubtfulSums(e, evidence.OutputOf(Role::kDbeta),
                       SumsOfElements(e, gradients.dy, kept, evidence.rounding),
                       gradients.beta_doubt);
  }
  if (!evidence.HasOutput(Role::kDx)) return;
  const int dx = evidence.OutputOf(Role::kDx);
  if (has_own_sums) {
    ExpectDxFromOwnSums(e, dx, gradients, groups);
  } else {
    ExpectDxFromExactSums(e, dx, gradients, Aligned(e, evidence, Role::kGamma));
  }
}

}  // namespace zooparity::audit::normalization

#endif  // ZOOPARITY_JUDGE_RULES_NORMALIZATION_BACKWARD_H_
