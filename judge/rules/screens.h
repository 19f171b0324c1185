#ifndef ZOOPARITY_JUDGE_RULES_SCREENS_H_
#define ZOOPARITY_JUDGE_RULES_SCREENS_H_

#include <optional>
#include <vector>

#include "judge/bounds/assess.h"

// A screen is a cheap test that healthy results of an operation nearly always pass. It can pass a
// result, but never fail one: where it gives nothing, the operation's rule decides.

namespace zooparity::audit {

using Screening = std::optional<std::vector<Assessment>>;

bool IsWorthScreening(const Evidence& evidence);

// Of the recorded sums of a convolution's bands, against what they should be.
struct BandTally {
  // L2 norms.
  double error = 0, exact = 0, bound = 0;
  double largest_error = 0, largest_bound = 0, worst_share = 0;
  int64_t count = 0;
  // Of the recorded result itself, with its channels weighted.
  double norm = 0;
};

// It gives no fingerprint. It reads no tensor, but for the few weight gradients whose bounds are so
// wide that only the rule's test of a constant factor would find one of 1.001.
std::optional<Assessment> PassByBands(const Evidence& evidence, const BandTally& tally,
                                      const Limits& limits);

// For any operation that can be stated as a convolution. `result` is its own output, whose shape
// the fingerprint depends on.
Screening ScreenAsForward(const Evidence& convolution, const Limits& limits,
                          const Recorded& result);

Screening ScreenForward(const Evidence& convolution);
Screening ScreenBackwardData(const Evidence& convolution);
Screening ScreenBackwardWeights(const Evidence& convolution);
Screening ScreenMatrixProduct(const Evidence& evidence);
Screening ScreenMaxPoolBackward(const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_SCREENS_H_
