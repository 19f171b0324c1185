#ifndef ZOOPARITY_JUDGE_RULES_RMS_NORM_H_
#define ZOOPARITY_JUDGE_RULES_RMS_NORM_H_

#include <cmath>
#include <vector>

#include "judge/rules/normalization_backward.h"
#include "judge/rules/normalization_operands.h"
#include "judge/rules/sums.h"

// A layer norm whose mean and beta are 0. All else is judged from the side's own mean squares.

namespace zooparity::audit::rms_norm {

template <typename E>
void Forward(E& e, const EvidenceFor<E>& evidence) {
  const auto& x = evidence[Role::kX];
  const Rounding rounding = evidence.rounding;
  const normalization::Factors inverses = normalization::InverseDeviations(e, evidence);
  const double count = normalization::TermsPerSum(x, inverses.shape),
               epsilon = evidence.attributes().epsilon();
  const BoundedValue* const sums = SumsOfProducts(e, x, x, inverses.shape, rounding);
  e.ExpectAt(1, kChannelSum, [=] ZOOPARITY_KERNEL(Coordinates at) {
    return normalization::AsRecovered({sums[at.index].exact / count, sums[at.index].bound / count},
                                      epsilon, rounding.unit);
  });
  AllowHeadroom(e, count);
  const auto at = [=] ZOOPARITY_KERNEL(double value, double gamma, double inverse) {
    return normalization::Normalized(value, 0, gamma * inverse, 0, rounding);
  };
  e.Expect(0, kNormalization,
           e.Elementwise(at, x, evidence[Role::kGamma], e.Array(inverses.values, inverses.shape)));
}

// The kernel's sum along each row is not recorded, so its bound is carried into that of dx.
template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  const auto &x = evidence[Role::kX], &dy = evidence[Role::kDy], &gamma = evidence[Role::kGamma];
  const Rounding rounding = evidence.rounding;
  const normalization::Factors deviations = normalization::InverseDeviations(e, evidence);
  const Nchw& rows = deviations.shape;
  const auto inverses = e.Array(deviations.values, rows);
  const auto term = [] ZOOPARITY_KERNEL(double value, double gradient, double factor,
                                        double inverse) {
    return gradient * factor * value * inverse;
  };
  const auto ones = e.Array(e.Constant(std::vector<double>(gamma.size(), 1)), gamma.shape());
  ExpectSums(e, 1, Sums(e, e.Terms(gamma.shape(), term, x, dy, ones, inverses), rounding));
  normalization::AllowForDeviations(e, deviations, 1);

  const auto gammas = e.Array(normalization::FactorsOf(e, gamma).values, gamma.shape());
  const BoundedValue* const slopes =
      Sums(e, e.Terms(rows, term, x, dy, gammas, inverses), rounding);
  const double count = normalization::TermsPerSum(x, rows);
  const auto averaged = [&](bool of_bounds) {
    return e.Array(normalization::Averaged(e, slopes, deviations.size(), count, of_bounds), rows);
  };
  const auto at = [=] ZOOPARITY_KERNEL(double value, double gradient, double factor, double inverse,
                                       double slope, double slope_bound) {
    BoundedValue dx = normalization::Group{0, inverse, slope * inverse, 0, inverse}.Gradient(
        value, gradient * factor, rounding);
    dx.bound += inverse * std::abs(value * inverse) * slope_bound;
    return dx;
  };
  e.Expect(0, kNormalization,
           e.Elementwise(at, x, dy, gamma, inverses, averaged(false), averaged(true)));
  normalization::AllowForRowSums(e, deviations, count, evidence.rounding.tiny);
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[RMS_NORM] = {Forward<E>};
  rules[RMS_NORM_BACKWARD] = {Backward<E>};
}

}  // namespace zooparity::audit::rms_norm

#endif  // ZOOPARITY_JUDGE_RULES_RMS_NORM_H_
