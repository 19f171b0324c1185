#ifndef ZOOPARITY_JUDGE_BOUNDS_EXPECTATION_H_
#define ZOOPARITY_JUDGE_BOUNDS_EXPECTATION_H_

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "judge/bounds/evidence.h"
#include "judge/bounds/recorded.h"

namespace zooparity::audit {

struct BoundedTile {
  BoundedValue At(int row, int lane) const { return {exact[row][lane], bound[row][lane]}; }
  void Set(int row, int lane, BoundedValue value) {
    exact[row][lane] = value.exact;
    bound[row][lane] = value.bound;
  }

  Tile exact;
  Tile bound;
};

// The exact value of each element of an output, and how far rounding may move it from that. It is
// given either whole, in `exact` and `bound`, or by a function that works out any one tile. The
// second takes no memory, and suits whatever is computed from a few nearby elements.
struct Expectation {
  // It may leave anything in the spare lanes.
  using Fill = std::function<void(const Place&, BoundedTile&)>;

  // Whole, and starting as zeros.
  Expectation(const Evidence& evidence, int output, Limits limits)
      : output(output),
        limits(limits),
        exact(evidence.outputs[output].size()),
        bound(exact.size()) {}
  Expectation(int output, Limits limits, Fill fill)
      : output(output), limits(limits), fill(std::move(fill)) {}

  // Either form as the other. The function must not outlive the expectation.
  Fill Tiles(const Nchw& shape) const;
  void MakeWhole(const Recorded& recorded);

  void Set(int64_t index, BoundedValue value) {
    exact[index] = value.exact;
    bound[index] = value.bound;
  }

  int output;
  Limits limits;
  // In row-major order.
  Values exact;
  Values bound;
  Fill fill;
  // How much larger than the terms of the result an intermediate value may be, as a sum is before
  // it is divided. It tells an honest overflow from a fault.
  double headroom = 1;
  // If not 0, each run of this many elements errs independently of the others, and with no bias.
  // Only for the whole form.
  int64_t independent_group = 0;
  // A share of the result that all those runs may be off by in the same direction after all.
  double shared_gain = 0;
  // How many copies there are of a typical element, which then all have its error.
  double copies = 1;
};

inline Expectations Only(Expectation expectation) {
  Expectations expectations;
  expectations.push_back(std::move(expectation));
  return expectations;
}

inline Values Squared(std::span<const double> values) {
  Values squares(values.size());
  std::ranges::transform(values, squares.begin(), [](double value) { return value * value; });
  return squares;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_EXPECTATION_H_
