#include "backends/audit/repeats.h"

#include <algorithm>
#include <random>

namespace zooparity::audit {

std::vector<int64_t> SamplePositions(int64_t count) {
  // A short sum needs few: the bound on its random errors is close to its worst case anyway.
  constexpr int64_t kShortestStretch = 16, kMostPositions = 512;
  const int64_t stretch = std::max(kShortestStretch, count / kMostPositions);
  std::minstd_rand engine;
  std::vector<int64_t> positions(count / stretch);
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    positions[i] = i * stretch + static_cast<int64_t>(engine()) % stretch;
  }
  return positions;
}

EqualPairs FindEqualPairs(std::vector<double> sample, double tolerance) {
  const auto size = static_cast<double>(sample.size());
  const double pair_share = 2 / (size * (size - 1));
  std::erase_if(sample, [](double value) { return value == 0 || std::isnan(value); });
  std::ranges::sort(sample);
  EqualPairs pairs;
  for (int64_t first = 0, last = 1; last < std::ssize(sample); ++last) {
    while (sample[last] - sample[first] > tolerance) ++first;
    const double share = static_cast<double>(last - first) * pair_share;
    pairs.share += share;
    pairs.mean_product += share * sample[last] * sample[last];
  }
  return pairs;
}

}  // namespace zooparity::audit
