#ifndef ZOOPARITY_JUDGE_RULES_BANDS_H_
#define ZOOPARITY_JUDGE_RULES_BANDS_H_

#include <cstdint>

#include "judge/bounds/band_bounds.h"
#include "judge/bounds/recorded.h"
#include "judge/rules/windows.h"

// A convolution is linear. So a weighted sum of its result's channels is itself a convolution, with
// the filters summed likewise, and costs as much as one channel. These take such a sum over each
// band of neighbouring channels.

namespace zooparity::audit {

// Beside each sum of terms, a sum of their squares that has weights of its own.
struct BandSums {
  explicit BandSums(int64_t size) : plain(size), squares(size) {}

  Values plain;
  Values squares;
};

// Of an image's channels, with one weight of each kind for each channel. By band, then by row.
BandSums SumBands(const Recorded& image, const BandSums& weights);

// Which of a filter's two axes of channels.
enum class Axis { kOutputs, kInputs };

// The same along one axis of filters. By band, then by tap, then along the other axis.
BandSums SumFilters(const Recorded& filters, Axis axis, const BandSums& weights);

// A forward or backward pass with such filters, onto images of `pixels`. By band, then by row.
BandSums Convolve(const Recorded& image, const BandSums& filters, const Reach& reach,
                  int64_t pixels);

// The filters' gradient, from the bands of dy. In the order of SumFilters.
struct FilterGradient {
  BandSums sums;
  // The sums of the magnitudes of the per-sample sums.
  Values drift;
};

FilterGradient Correlate(const Recorded& x, const BandSums& dy, const Reach& reach,
                         int64_t dy_pixels);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_BANDS_H_
