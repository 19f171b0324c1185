#include "judge/bounds/repeats.h"

#include <algorithm>
#include <bit>
#include <random>
#include <span>

namespace zooparity::audit {
namespace {

int64_t StretchOf(int64_t terms) {
  // A short sum needs few: the bound on its random errors is close to its worst case anyway.
  constexpr int64_t kShortestStretch = 16, kMostPositions = 512;
  return std::max(kShortestStretch, terms / kMostPositions);
}

// Sorts each lane. Batcher's merge exchange compares the same rows whatever they hold, so one pass
// of it serves all lanes.
void SortLanes(std::span<Lanes> rows) {
  const auto exchange = [&](size_t distance, size_t bit, size_t wanted) {
    for (size_t first = wanted; first + distance < rows.size(); first += 2 * bit) {
      for (size_t i = first; i < std::min(first + bit, rows.size() - distance); ++i) {
        ForEachLane([&low = rows[i], &high = rows[i + distance]](int lane) {
          const double a = low[lane], b = high[lane];
          low[lane] = Smaller(a, b);
          high[lane] = Larger(a, b);
        });
      }
    }
  };
  const size_t top = std::bit_ceil(rows.size()) / 2;
  for (size_t bit = top; bit > 0; bit /= 2) {
    exchange(bit, bit, 0);
    for (size_t reach = top; reach > bit; reach /= 2) exchange(reach - bit, bit, bit);
  }
}

// Of `count` values in ascending order, of which sorted(i) gives one.
template <typename Sorted>
EqualPairs PairsAmong(int64_t count, const Sorted& sorted, double tolerance) {
  const auto size = static_cast<double>(count);
  const double pair_share = 2 / (size * (size - 1));
  EqualPairs pairs;
  // `partners` counts those from `first` to before `last` that are not zero.
  for (int64_t first = 0, last = 0, partners = 0; last < count; ++last) {
    const double value = sorted(last);
    if (value == 0) continue;
    while (first < last && value - sorted(first) > tolerance) partners -= sorted(first++) != 0;
    if (partners++ == 0) continue;
    const double share = static_cast<double>(partners - 1) * pair_share;
    pairs.share += share;
    pairs.mean_product += share * value * value;
  }
  return pairs;
}

}  // namespace

// Equal filters give equal channels, whose gradients then round alike. Equal energy gives them
// away.
double CopiesOfAChannel(std::vector<double> energies) {
  constexpr double kAlike = 1e-6;
  // A logarithm of 0 is in no pair.
  for (double& energy : energies) energy = energy > 0 ? std::log(energy) : 0;
  std::ranges::sort(energies);
  const EqualPairs pairs = PairsAmong(
      std::ssize(energies), [&](int64_t i) { return energies[i]; }, kAlike);
  return 1 + static_cast<double>(energies.size() - 1) * pairs.share;
}

std::vector<int64_t> SamplePositions(int64_t terms) {
  const int64_t stretch = StretchOf(terms);
  std::vector<int64_t> positions(terms / stretch);
  std::minstd_rand engine;
  for (int64_t i = 0; i < std::ssize(positions); ++i)
    positions[i] = i * stretch + static_cast<int64_t>(engine()) % stretch;
  return positions;
}

Samples::Samples(int64_t channels, int64_t terms)
    : channels_(channels),
      positions_(SamplePositions(terms)),
      stretch_(StretchOf(terms)),
      rows_((channels + kLanes - 1) / kLanes * positions_.size()) {}

void Samples::TakeFrom(const Tile& tile, const Place& place) {
  for (size_t i = place.row / stretch_;
       i < positions_.size() && positions_[i] < place.row + place.rows; ++i) {
    if (positions_[i] >= place.row) BlockOf(place.channel)[i] = tile[positions_[i] - place.row];
  }
}

void Samples::Sort() {
  for (size_t first = 0; first < rows_.size(); first += positions_.size())
    Vectorized([&] { SortLanes(std::span(rows_).subspan(first, positions_.size())); });
}

double Samples::LargestIn(int64_t channel) const {
  if (positions_.empty()) return 0;
  const Lanes* const rows = BlockOf(channel);
  return std::max(-rows[0][channel % kLanes], rows[positions_.size() - 1][channel % kLanes]);
}

EqualPairs Samples::PairsIn(int64_t channel, double tolerance) const {
  return PairsAmong(
      std::ssize(positions_),
      [rows = BlockOf(channel), lane = channel % kLanes](int64_t i) { return rows[i][lane]; },
      tolerance);
}

}  // namespace zooparity::audit
