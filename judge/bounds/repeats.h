#ifndef ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_
#define ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/bounds/sum_shapes.h"
#include "judge/bounds/tile.h"

// Finds the equal pairs among a sum's terms.

namespace zooparity::audit {

// Expectation::copies for the gradient of filters, from the sum of the squares of each channel of
// dy.
double CopiesOfAChannel(std::vector<double> energies);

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

  int64_t channels() const { return channels_; }
  double LargestIn(int64_t channel) const;
  EqualPairs PairsIn(int64_t channel, double tolerance) const;

 private:
  Lanes* BlockOf(int64_t channel) { return rows_.data() + channel / kLanes * positions_.size(); }
  const Lanes* BlockOf(int64_t channel) const {
    return rows_.data() + channel / kLanes * positions_.size();
  }

  int64_t channels_;
  std::vector<int64_t> positions_;
  int64_t stretch_;
  // By block of channels, then by position.
  std::vector<Lanes> rows_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_REPEATS_H_
