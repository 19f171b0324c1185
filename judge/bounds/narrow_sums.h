#ifndef ZOOPARITY_JUDGE_BOUNDS_NARROW_SUMS_H_
#define ZOOPARITY_JUDGE_BOUNDS_NARROW_SUMS_H_

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/program/formats.h"
#include "judge/bounds/bounds.h"

namespace zooparity::audit {

// One rounding has an RMS error of 0.4 units. So 16 of them use half of the limit on the norm, and
// an element's limit is 10 deviations away.
inline constexpr Limits kNarrowSums = {3, 8};

// Widens the fp32 bounds of a result, for a kernel that may round its partial sums to 16 bits. The
// result then has the limits kNarrowSums.
class NarrowSums {
 public:
  NarrowSums() = default;
  // For so many roundings to the format `inner`, and so many terms in each element.
  NarrowSums(DataType inner, int roundings, double terms, const Rounding& rounding) {
    // Equal terms all round the same way, so the error of a longer sum grows with their number, and
    // not with its root.
    constexpr double kRoundingsPerUnit = 16;
    // A sum that stalls in 16 bits is a fault, however many terms it has.
    constexpr double kMostUnits = 12;
    // Short sums have constants of about this size in their bounds.
    constexpr double kLeastTerms = 64;
    const double units = std::clamp(roundings / kRoundingsPerUnit, 1.0, kMostUnits);
    of_partial_ = units * FormatOf(inner).unit();
    underflow_ = units * FormatOf(inner).StepAt(0);
    per_term_ = 1 / std::max(terms, kLeastTerms);
    per_wide_unit_ = 1 / rounding.unit;
  }

  ZOOPARITY_HOST_DEVICE bool applies() const { return of_partial_ > 0; }

  // For a result whose fp32 bounds have these limits.
  NarrowSums From(const Limits& limits) const {
    NarrowSums copy = *this;
    copy.widening_ = std::max(1.0, limits.element / kNarrowSums.element);
    return copy;
  }

  // `rms` is that of the result's elements that are not zero. `root` is that of the sum of the
  // element's squared terms, if they are known, and otherwise 0.
  ZOOPARITY_HOST_DEVICE double Bound(BoundedValue wide, double rms, double root) const {
    // A bound is from 1 to `terms` units of the partial sums. Those are about as large as the
    // results, unless the terms cancel in all of them.
    const double most = wide.bound * per_wide_unit_,
                 partial =
                     Smaller(Larger(Larger(std::abs(wide.exact), rms), most * per_term_), most);
    return widening_ * wide.bound + of_partial_ * Larger(root, partial) + underflow_;
  }

 private:
  double of_partial_ = 0, underflow_ = 0, per_term_ = 0, per_wide_unit_ = 0, widening_ = 1;
};

// For a plain sum: the input that has its terms. Its partial sums are about as large as the root of
// their squares, even if the terms cancel.
inline std::optional<int> InputOfTerms(const Operation& operation) {
  // The other factor of gamma's gradient is normalised.
  if (operation.opcode() == NORMALIZE_BACKWARD_SCALE) return 1;
  if (operation.opcode() == FORMULA_SUM && operation.attributes().formula() == "x0") return 0;
  return std::nullopt;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_NARROW_SUMS_H_
