#ifndef ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_
#define ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/bounds/sum_shapes.h"
#include "judge/bounds/tile.h"

// Finds the equal pairs among a sum's terms.

namespace zooparity::audit {

EqualPairs FindEqualPairs(std::vector<double> sample, double tolerance);

// Each channel's terms at the SamplePositions.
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
  EqualPairs PairsIn(int64_t channel, double tolerance) const;

 private:
  Lanes* BlockOf(int64_t channel) { return rows_.data() + channel / kLanes * positions_.size(); }
  const Lanes* BlockOf(int64_t channel) const {
    return rows_.data() + channel / kLanes * positions_.size();
  }

  std::vector<int64_t> positions_;
  int64_t stretch_;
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
  for (int64_t c = 0; c < channels; ++c) {
    const double tolerance =
        FactorTolerance(static_cast<double>(count), samples.LargestIn(c), unit);
    shares[c] = samples.PairsIn(c, tolerance).share;
  }
  return shares;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_
