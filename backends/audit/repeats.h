#ifndef ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
#define ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "backends/audit/tile.h"

// Adding t to a running sum makes an error that depends only on t and on the sum's exponent. So
// terms that are equal, to within a unit of the running sum, all err in one direction.

namespace zooparity::audit {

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

// Some of the terms of each channel: one at random, but always the same, from each stretch. They
// show flat areas, any pattern, and few distinct values.
class Samples {
 public:
  Samples(int64_t channels, int64_t terms);

  // Either of these fills it, and then comes Sort.
  void TakeFrom(const Tile& tile, const Place& place);
  template <typename Term>
  void TakeEach(int64_t channel, const Term& term) {
    Lanes* row = BlockOf(channel);
    for (const int64_t position : positions_) (*row++)[channel % kLanes] = term(position);
  }
  void Sort();

  double LargestIn(int64_t channel) const;
  // `tolerance` must be well below a unit of the running sum: a smooth distribution has many close
  // pairs too, and their errors cancel.
  EqualPairs PairsIn(int64_t channel, double tolerance) const;

 private:
  Lanes* BlockOf(int64_t channel) { return rows_.data() + channel / kLanes * positions_.size(); }
  const Lanes* BlockOf(int64_t channel) const {
    return rows_.data() + channel / kLanes * positions_.size();
  }

  int64_t stretch_;
  std::vector<int64_t> positions_;
  // By block of channels, then by position.
  std::vector<Lanes> rows_;
};

// For each channel, the share of equal pairs among the `count` factors that one operand brings to
// its sums of products. factor(channel, i) gives one.
template <typename Factor>
std::vector<double> SharesOfEqualPairs(int64_t channels, int64_t count, const Factor& factor,
                                       double unit) {
  Samples samples(channels, count);
  for (int64_t c = 0; c < channels; ++c)
    samples.TakeEach(c, [&](int64_t i) { return factor(c, i); });
  samples.Sort();
  std::vector<double> shares(channels);
  // A unit of a running sum of equal terms is up to `count` units of one of them.
  for (int64_t c = 0; c < channels; ++c)
    shares[c] =
        samples.PairsIn(c, unit * static_cast<double>(count) * samples.LargestIn(c) / 64).share;
  return shares;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_REPEATS_H_
