#ifndef ZOOPARITY_JUDGE_BOUNDS_EXPECTATION_H_
#define ZOOPARITY_JUDGE_BOUNDS_EXPECTATION_H_

#include <algorithm>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "judge/bounds/bounds.h"
#include "judge/bounds/recorded.h"

// A rule says what an operation should have computed from its recorded inputs, and how far
// rounding may move each element from that.

namespace zooparity::audit {

class SharedSums;

// One operation as a side recorded it. Every input is finite, unless audit.cc lists the opcode.
struct Evidence {
  const Operation& operation;
  Rounding rounding;
  std::vector<Recorded> inputs;
  std::vector<Recorded> outputs;
  // May be null.
  SharedSums* shared_sums = nullptr;
};

struct BoundedTile {
  BoundedValue At(int row, int lane) const { return {exact[row][lane], bound[row][lane]}; }
  void Set(int row, int lane, BoundedValue value) {
    exact[row][lane] = value.exact;
    bound[row][lane] = value.bound;
  }
  void Add(int row, int lane, BoundedValue term, double weight = 1) {
    exact[row][lane] += weight * term.exact;
    bound[row][lane] += weight * term.bound;
  }

  Tile exact;
  Tile bound;
};

inline void Clear(const Place& place, BoundedTile& tile) {
  ForEachElement(place, [&tile](int row, int lane) { tile.Set(row, lane, {0, 0}); });
}

// It is given either whole, in `exact` and `bound`, or by a function that works out any one tile.
// The second takes no memory, and suits whatever is computed from a few nearby elements.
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
  void SetAll(const std::vector<BoundedValue>& values) {
    for (int64_t index = 0; index < std::ssize(values); ++index) Set(index, values[index]);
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
  // How many copies there are of a typical element, which then all have its error.
  double copies = 1;
};

// One for each output. An output that is judged from another's recorded value comes after it.
using Expectations = std::vector<Expectation>;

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
