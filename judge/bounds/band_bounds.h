#ifndef ZOOPARITY_JUDGE_BOUNDS_BAND_BOUNDS_H_
#define ZOOPARITY_JUDGE_BOUNDS_BAND_BOUNDS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/bounds/bounds.h"

// Every element of a convolution's result goes into the sum of its band of neighbouring channels,
// with a weight of at least 1. Channels round independently, so the bound of that sum is the root
// of the sum of its elements' squared bounds. This holds on the host and on a GPU alike.

namespace zooparity::audit {

inline constexpr int kBandChannels = 64;

inline int64_t BandsOf(int64_t channels) { return (channels + kBandChannels - 1) / kBandChannels; }

// Pseudo-random, and always the same.
std::vector<double> BandWeights(int64_t channels);

// An element's squared bound is near the sum of its squared terms times one factor, plus its
// squared drift times another.
struct BoundFactors {
  // A drift that `sum` has follows the terms.
  ZOOPARITY_HOST_DEVICE BoundFactors(SumShape sum, Rounding rounding) {
    rounding.tiny = 0;
    sum.squares = 1;
    const double by_terms = ProductSumBound(sum, rounding);
    sum.squares = 0;
    sum.drift = 1;
    const double by_drift = ProductSumBound(sum, rounding);
    of_terms = by_terms * by_terms;
    of_drift = by_drift * by_drift;
  }

  double of_terms;
  double of_drift;
};

// Both sums are weighted, and `squared_terms` has its factors in it. `of_drift` is the least of any
// channel.
ZOOPARITY_HOST_DEVICE inline double BandBound(double squared_terms, double squared_drifts,
                                              double of_drift, double underflow) {
  return std::sqrt(squared_terms + of_drift * squared_drifts) + underflow;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_BAND_BOUNDS_H_
