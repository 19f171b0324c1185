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

// Over all pairs of terms, those that are not zero and are within a tolerance of each other.
struct EqualPairs {
  // Groups of m equal terms add up their errors as the root of the sum of m^2, which counts equal
  // pairs. This is the size of one group that would do as much, among `count` terms.
  double Repeats(double count) const { return count * std::sqrt(share); }

  double share = 0;
  // The same share, with each pair weighted by its product.
  double mean_product = 0;
};

EqualPairs FindEqualPairs(std::vector<double> sample, double tolerance);

// Finds flat areas, any pattern, and few distinct values. `tolerance` must be well below a unit of
// the running sum: a smooth distribution has many close pairs too, and their errors cancel.
template <typename Term>
EqualPairs SampleEqualPairs(const Nchw& shape, int64_t channel, double tolerance,
                            const Term& term) {
  std::vector<double> sample;
  for (const int64_t position : SamplePositions(shape.n * shape.pixels())) {
    sample.push_back(
        term(shape.Index(position / shape.pixels(), channel) + position % shape.pixels()));
  }
  return FindEqualPairs(std::move(sample), tolerance);
}

// The same share for the `count` factors that one operand brings to a sum of products.
template <typename Factor>
double ShareOfEqualPairs(int64_t count, const Factor& factor, double unit) {
  std::vector<double> sample;
  double largest = 0;
  for (const int64_t position : SamplePositions(count))
    largest = std::max(largest, std::abs(sample.emplace_back(factor(position))));
  // A unit of a running sum of equal terms is up to `count` units of one of them.
  return FindEqualPairs(std::move(sample), unit * static_cast<double>(count) * largest / 64).share;
}

// Counts slowly changing terms: those within `tolerance` of the one two places before.
template <typename Term>
double RepeatsInRuns(const Nchw& shape, int64_t channel, double tolerance, const Term& term) {
  int64_t repeats = 0;
  double previous = NAN, before_previous = NAN;
  shape.ForEachInChannel(channel, [&](int64_t index) {
    const double value = term(index);
    if (value != 0 && std::abs(value - before_previous) <= tolerance) ++repeats;
    before_previous = previous;
    previous = value;
  });
  return static_cast<double>(repeats);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
