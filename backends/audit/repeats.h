#ifndef ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
#define ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "models/graph/shape.h"

// Adding t to a running sum makes an error that depends only on t and on the sum's exponent. So
// terms that are equal, to within a unit of the running sum, all err in one direction.

namespace zooparity::audit {

// Where to sample `count` terms: one place at random, but always the same, in each stretch.
std::vector<int64_t> SamplePositions(int64_t count);

// The share of all pairs in `sample` that are non-zero and within `tolerance` of each other.
double ShareOfEqualPairs(std::vector<double> sample, double tolerance);

// Both of the following give the size of one group of equal terms whose errors would add up as
// those of a channel do.

// For equal terms anywhere: flat areas, any pattern, few distinct values. Groups of m terms add up
// as the root of the sum of m^2, which counts equal pairs. `tolerance` must be well below a unit of
// the running sum: a smooth distribution has many close pairs too, and their errors cancel.
template <typename Term>
double RepeatsAnywhere(const Nchw& shape, int64_t channel, double tolerance, const Term& term) {
  const int64_t count = shape.n * shape.pixels();
  std::vector<double> sample;
  for (const int64_t position : SamplePositions(count)) {
    sample.push_back(
        term(shape.Index(position / shape.pixels(), channel) + position % shape.pixels()));
  }
  return static_cast<double>(count) * std::sqrt(ShareOfEqualPairs(std::move(sample), tolerance));
}

// For slowly changing terms: those within `tolerance` of the one two places before.
template <typename Term>
double RepeatsInRuns(const Nchw& shape, int64_t channel, double tolerance, const Term& term) {
  int64_t repeats = 0;
  double previous = NAN, before_previous = NAN;
  shape.ForEachInChannel(channel, [&](int64_t index) {
    const double value = term(index);
    repeats += (value != 0) & (std::abs(value - before_previous) <= tolerance);
    before_previous = previous;
    previous = value;
  });
  return static_cast<double>(repeats);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
