#ifndef ZOOPARITY_JUDGE_BOUNDS_BANDS_H_
#define ZOOPARITY_JUDGE_BOUNDS_BANDS_H_

#include <cstdint>
#include <vector>

#include "judge/bounds/bounds.h"

// A band is a run of neighbouring channels. A screen adds every element of a result into the sum of
// its band, with a weight of at least 1 in size, and tests those sums in place of the elements.

namespace zooparity::audit {

inline constexpr int kBandChannels = 64;

inline int64_t BandsOf(int64_t channels) { return (channels + kBandChannels - 1) / kBandChannels; }

// Pseudo-random, and always the same.
std::vector<double> BandWeights(int64_t channels);

// A weighted sum over a band, and a sum of the same values' squares that has weights of its own.
struct alignas(16) BandSum {
  ZOOPARITY_HOST_DEVICE void Add(const BandSum& weight, double value) {
    plain += weight.plain * value;
    squares += weight.squares * (value * value);
  }
  ZOOPARITY_HOST_DEVICE void Join(const BandSum& other) {
    plain += other.plain;
    squares += other.squares;
  }

  double plain, squares;
};

// How the first output of an operation was summed in bands.
struct Banding {
  int64_t channels;
  Limits limits;
  // The output is the gradient of filters, so its channels are its first axis.
  bool is_of_filters = false;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_BANDS_H_
