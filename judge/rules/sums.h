#ifndef ZOOPARITY_JUDGE_RULES_SUMS_H_
#define ZOOPARITY_JUDGE_RULES_SUMS_H_

#include "judge/rules/primitives.h"

// Long sums and their bounds. judge/bounds/sum_shapes.h says what the bounds depend on.

namespace zooparity::audit {

template <typename E>
const double* RunTolerances(E& e, const typename E::Surveyed& survey, Rounding rounding) {
  const ChannelSurvey* const sums = survey.sums;
  return Map<double>(e, survey.count,
                     [=] ZOOPARITY_KERNEL(int64_t j) { return sums[j].RunTolerance(rounding); });
}

template <typename E>
const BoundedValue* BoundSums(E& e, const typename E::Surveyed& survey, const double* in_runs,
                              Rounding rounding) {
  const ChannelSurvey* const sums = survey.sums;
  const auto terms = static_cast<double>(survey.terms);
  const double* const tolerances = Map<double>(
      e, survey.count, [=] ZOOPARITY_KERNEL(int64_t j) { return sums[j].PairTolerance(rounding); });
  const EqualPairs* const pairs = e.PairsIn(survey.samples, tolerances);
  return Map<BoundedValue>(e, survey.count, [=] ZOOPARITY_KERNEL(int64_t j) {
    return sums[j].Sum(terms, in_runs[j], pairs[j], rounding);
  });
}

template <typename E, typename Terms>
const BoundedValue* Sums(E& e, const Terms& terms, const Rounding& rounding) {
  const typename E::Surveyed survey = e.Survey(terms);
  return BoundSums(e, survey, e.CountRuns(terms, RunTolerances(e, survey, rounding)), rounding);
}

// Sums the elements themselves, along the axes where `kept` has length 1.
template <typename E>
const BoundedValue* SumsOfElements(E& e, const typename E::Operand& x, const Nchw& kept,
                                   const Rounding& rounding) {
  return e.Shared(SumOf::kElements, {x}, kept, rounding,
                  [&] { return Sums(e, e.Terms(kept, x), rounding); });
}

// The same for the products of two operands, of which the second may be repeated.
template <typename E>
const BoundedValue* SumsOfProducts(E& e, const typename E::Operand& x,
                                   const typename E::Operand& factors, const Nchw& kept,
                                   const Rounding& rounding) {
  const auto term = [] ZOOPARITY_KERNEL(double a, double b) { return a * b; };
  return Sums(e, e.Terms(kept, term, x, factors), rounding);
}

// `sums` is in the output's row-major order.
template <typename E>
void ExpectSums(E& e, int output, const BoundedValue* sums) {
  e.ExpectAt(output, kChannelSum, [=] ZOOPARITY_KERNEL(Coordinates at) { return sums[at.index]; });
}

template <typename E>
void AllowHeadroom(E& e, double headroom) {
  e.AllowHeadroom(1, [=] ZOOPARITY_KERNEL(int64_t /*i*/) { return headroom; });
}

// The shape of sums over all axes but the channels.
inline Nchw ChannelsOf(const Nchw& shape) { return Nchw({1, shape.c}); }

template <typename E>
const EqualPairs* PairsOfFactors(E& e, const typename E::Samples& samples, int64_t count,
                                 double terms, double unit) {
  const double* const largest = e.LargestIn(samples);
  return e.PairsIn(samples, Map<double>(e, count, [=] ZOOPARITY_KERNEL(int64_t j) {
                     return FactorTolerance(terms, largest[j], unit);
                   }));
}

// For each of `count` sums of products, the equal pairs among the factors that one operand brings
// to it. factor(sum, i) gives one.
template <typename E, typename Factor>
const EqualPairs* EqualFactors(E& e, int64_t count, int64_t terms, double unit, Factor factor) {
  return PairsOfFactors(e, e.Sample(count, terms, factor), count, static_cast<double>(terms), unit);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_SUMS_H_
