#include "judge/executors/cpu/narrow_intermediates.h"

#include <algorithm>
#include <cmath>

#include "core/program/formats.h"

namespace zooparity::audit {
namespace {

// One rounding has an RMS error of 0.4 units. So 16 of them use half of the limit on the norm, and
// an element's limit is 10 deviations away.
constexpr Limits kNarrowSums = {3, 8};
constexpr double kRoundingsPerUnit = 16;
// A sum that stalls in 16 bits is a fault, however many terms it has.
constexpr double kMostUnits = 4;
// Short sums have constants of about this size in their bounds.
constexpr double kLeastTerms = 64;

}  // namespace

void AllowNarrowIntermediates(const Recorded& output, DataType inner, const Rounding& rounding,
                              int roundings, double cost, Expectation& expected) {
  expected.MakeWhole(output);
  const NumberFormat& format = FormatOf(inner);
  double squares = 0, count = 0;
  for (const double exact : expected.exact) {
    if (exact == 0 || !std::isfinite(exact)) continue;
    squares += exact * exact;
    ++count;
  }
  const double rms = std::sqrt(Share(squares, count)),
               terms = std::max(cost / static_cast<double>(output.size()), kLeastTerms),
               units = std::clamp(std::sqrt(roundings / kRoundingsPerUnit), 1.0, kMostUnits),
               widening = std::max(1.0, expected.limits.element / kNarrowSums.element);
  for (int64_t i = 0; i < output.size(); ++i) {
    // A bound is from 1 to `terms` units of the partial sums. Those are about as large as the
    // results, unless the terms cancel in all of them.
    const double most = expected.bound[i] / rounding.unit,
                 partial =
                     std::clamp(std::max(std::abs(expected.exact[i]), rms), most / terms, most);
    expected.bound[i] =
        widening * expected.bound[i] + units * (format.unit() * partial + format.StepAt(0));
  }
  expected.limits = kNarrowSums;
  expected.independent_group = 0;
}

}  // namespace zooparity::audit
