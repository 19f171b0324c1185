#include <algorithm>
#include <numeric>

#include "judge/rules/rules.h"

// Copies are exact: their bound is zero.

namespace zooparity::audit {
namespace {

// Loads the channels of `place` that `x` has, if its first is channel `first` of the whole.
void LoadPart(const Recorded& x, int64_t first, const Place& place, Tile& tile) {
  const int64_t begin = std::max(place.channel, first),
                end = std::min(place.channel + place.lanes, first + x.shape().c);
  if (begin >= end) return;
  const Place part{place.row, begin - first, place.rows, static_cast<int>(end - begin)};
  if (part.lanes == place.lanes) return x.Load(part, tile);
  Tile own;
  x.Load(part, own);
  for (int row = 0; row < place.rows; ++row)
    std::copy_n(own[row].begin(), part.lanes, &tile[row][begin - place.channel]);
}

// The inputs' channels follow each other from `origin` on.
Expectations CopyOfChannels(const Evidence& evidence, int64_t origin) {
  const auto fill = [&evidence, origin](const Place& place, BoundedTile& y) {
    ForEachElement(place, [&y](int row, int lane) { y.bound[row][lane] = 0; });
    int64_t first = origin;
    for (const Recorded& x : evidence.inputs)
      LoadPart(x, std::exchange(first, first + x.shape().c), place, y.exact);
  };
  return Only({0, kWorstCase, fill});
}

Expectations Concat(const Evidence& evidence) { return CopyOfChannels(evidence, 0); }

Expectations Slice(const Evidence& evidence) {
  return CopyOfChannels(evidence, -evidence.operation.attributes().first_channel());
}

Expectations Reshape(const Evidence& evidence) {
  Expectation y(evidence, 0, kWorstCase);
  y.exact = evidence.inputs[0].values();
  return Only(std::move(y));
}

Expectations Transpose(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& to = evidence.outputs[0].shape();
  const Shape from = x.shape().axes();
  std::vector<int> order(from.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::copy(evidence.operation.attributes().permutation(), order.begin());
  Expectation y(evidence, 0, kWorstCase);
  ForEachStrided(to.axes(), Permuted(StridesOf(from), order),
                 [&](int64_t index, int64_t source) { y.exact[index] = x[source]; });
  return Only(std::move(y));
}

}  // namespace

void AddMovements(Rules& rules) {
  rules[CONCAT] = Concat;
  rules[SLICE] = Slice;
  rules[RESHAPE] = Reshape;
  rules[TRANSPOSE] = Transpose;
}

}  // namespace zooparity::audit
