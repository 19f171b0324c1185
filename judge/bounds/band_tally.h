#ifndef ZOOPARITY_JUDGE_BOUNDS_BAND_TALLY_H_
#define ZOOPARITY_JUDGE_BOUNDS_BAND_TALLY_H_

#include <optional>

#include "judge/bounds/assess.h"
#include "judge/bounds/bands.h"

namespace zooparity::audit {

// The recorded sums of a result's bands, against what they should be.
struct BandTally {
  // L2 norms.
  double error = 0, exact = 0, bound = 0;
  double largest_error = 0, largest_bound = 0, worst_share = 0;
  int64_t count = 0;
  // The norm of the recorded result itself, with its channels weighted.
  double norm = 0;
};

// The assessment of a result of `size` elements whose bands pass, without its fingerprint. It reads
// the tensors `on_host` only for the few weight gradients whose bounds are so wide that a factor of
// 1.001 would show in nothing but the rule's test of a constant factor. If that is null, those do
// not pass.
std::optional<Assessment> PassByBands(const Banding& banding, const BandTally& tally, int64_t size,
                                      const Rounding& rounding, const Evidence* on_host);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_BAND_TALLY_H_
