#ifndef ZOOPARITY_JUDGE_BOUNDS_SUM_SHAPES_H_
#define ZOOPARITY_JUDGE_BOUNDS_SUM_SHAPES_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/bounds/bounds.h"

// From what was seen of a long sum's terms to its bound, on the host and on a GPU alike.
//
// Adding t to a running sum makes an error that depends only on t and on the sum's exponent. So
// terms that are equal, to within a unit of the running sum, all err in one direction. The
// tolerance for a pair is well below that unit: a smooth distribution has many close pairs too, and
// their errors cancel.

namespace zooparity::audit {

// Which of a sum's terms are searched for equal pairs: one at random, but always the same, from
// each stretch. They show flat areas, any pattern, and few distinct values.
std::vector<int64_t> SamplePositions(int64_t terms);

// Over all pairs of terms, those that are not zero and are within a tolerance of each other.
struct EqualPairs {
  // Groups of m equal terms add up their errors as the root of the sum of m^2, which counts equal
  // pairs. This is the size of one group that would do as much, among `count` terms.
  ZOOPARITY_HOST_DEVICE double Repeats(double count) const { return count * std::sqrt(share); }

  double share = 0;
  // The same share, with each pair weighted by its product.
  double mean_product = 0;
};

// What one pass over a channel's terms shows.
struct ChannelSurvey {
  // A run is of terms that are each this close to the one two places before.
  ZOOPARITY_HOST_DEVICE double RunTolerance(const Rounding& rounding) const {
    return rounding.unit * Larger(drift, excursion);
  }
  ZOOPARITY_HOST_DEVICE double PairTolerance(const Rounding& rounding) const {
    return RunTolerance(rounding) / 64;
  }
  ZOOPARITY_HOST_DEVICE BoundedValue Sum(double terms, double in_runs, const EqualPairs& pairs,
                                         const Rounding& rounding) const {
    return {total, SumBound({terms, squares, Larger(drift, excursion),
                             Larger(in_runs, pairs.Repeats(terms))},
                            rounding)};
  }

  // The terms of a filter's gradient are products, too many to look at one by one. So a channel of
  // dy stands for them in the following. Their drift is given over the root of their squares' sum.

  ZOOPARITY_HOST_DEVICE double LikelyDriftOfProducts() const {
    return Share(excursion, std::sqrt(squares));
  }
  // From a unit of the running sum, divided by a typical x.
  ZOOPARITY_HOST_DEVICE double ProductTolerance(double relative_drift,
                                                const Rounding& rounding) const {
    return rounding.unit * std::sqrt(squares * (1 + relative_drift * relative_drift)) / 16;
  }
  ZOOPARITY_HOST_DEVICE SumShape SumOfProducts(double terms, double relative_drift,
                                               const EqualPairs& pairs) const {
    if (squares == 0) return {.terms = terms};
    return {.terms = terms,
            .drift = relative_drift,
            .repeats = pairs.Repeats(terms),
            .equals_per_term = Smaller(terms, terms * terms * pairs.mean_product / squares)};
  }

  double total;
  double squares;
  // The sum of the magnitudes of the per-sample sums.
  double drift;
  // The furthest that the running sum strays.
  double excursion;
};

// For the factors that one operand brings to a sum of products. A unit of a running sum of equal
// terms is up to `terms` units of one of them.
ZOOPARITY_HOST_DEVICE inline double FactorTolerance(double terms, double largest, double unit) {
  return unit * terms * largest / 64;
}

// Where the weights of a channel are equal, as in a model that has placeholders for them, the
// channels of the layer before are equal too, and so the terms are.
ZOOPARITY_HOST_DEVICE inline SumShape SumWithWeights(double terms, double share_of_equal_pairs) {
  return {.terms = terms,
          .repeats = terms * std::sqrt(share_of_equal_pairs),
          .equals_per_term = terms * share_of_equal_pairs};
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_SUM_SHAPES_H_
