#ifndef ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
#define ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_

#include <algorithm>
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

// The size of one group of equal terms whose errors would add up as those of this channel do.
template <typename Term>
double CountRepeats(const Nchw& shape, int64_t channel, double tolerance, const Term& term) {
  // Flat and slowly changing areas, and patterns of period 2.
  int64_t neighbours = 0;
  double previous = NAN, before_previous = NAN;
  shape.ForEachInChannel(channel, [&](int64_t index) {
    const double value = term(index);
    neighbours += (value != 0) & (std::abs(value - before_previous) <= tolerance);
    before_previous = previous;
    previous = value;
  });

  // Equal terms anywhere: any other pattern, or few distinct values. Groups of m terms add up as
  // the root of the sum of m^2, which counts equal pairs. The tolerance is far tighter here, since
  // among so many pairs a smooth distribution has many that are close, and their errors cancel.
  const int64_t count = shape.n * shape.pixels();
  std::vector<double> sample;
  for (const int64_t position : SamplePositions(count)) {
    sample.push_back(
        term(shape.Index(position / shape.pixels(), channel) + position % shape.pixels()));
  }
  const double anywhere =
      static_cast<double>(count) * std::sqrt(ShareOfEqualPairs(std::move(sample), tolerance / 64));
  return std::max(static_cast<double>(neighbours), anywhere);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
