#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_WINDOWS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_WINDOWS_H_

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "judge/bounds/expectation.h"
#include "judge/rules/windows.h"

// Follows the windows of a pooling or a convolution, a tile at a time.

namespace zooparity::audit {

// One link of each row of a tile. A row that has fewer is not `present`, and leads to the first
// pixel of its sample.
struct Layer {
  std::array<Position, kTileRows> from;
  std::array<Position, kTileRows> to;
  std::array<bool, kTileRows> present;
};

// Calls visit(layer) with each row's first link, then with its second, and so on.
template <typename Visit>
void ForEachLayer(const Links& links, const Place& place, const Nchw& shape, const Visit& visit) {
  Layer layer;
  size_t depth = 0;
  Position at = PositionOf(place.row, shape);
  for (int row = 0; row < place.rows; ++row, at.Advance(shape.pixels())) {
    layer.from[row] = at;
    depth = std::max(depth, links[at.pixel].size());
  }
  for (size_t i = 0; i < depth; ++i) {
    for (int row = 0; row < place.rows; ++row) {
      const std::vector<int64_t>& linked = links[layer.from[row].pixel];
      layer.present[row] = i < linked.size();
      layer.to[row] = {layer.from[row].sample, i < linked.size() ? linked[i] : 0};
    }
    visit(layer);
  }
}

// Folds step(pair, link, elements...) over the links of each row of a tile, which holds the pairs.
template <typename Step, size_t... kIndex>
void FoldLinks(const Links& links, const Nchw& shape, const Step& step,
               const std::array<Recorded, sizeof...(kIndex)>& operands, const Place& place,
               BoundedTile& pairs, std::index_sequence<kIndex...> /*indices*/) {
  std::array<Tile, sizeof...(kIndex)> tiles;
  ForEachLayer(links, place, shape, [&](const Layer& layer) {
    (operands[kIndex].Load(place, layer.to, tiles[kIndex]), ...);
    Vectorized([&] {
      const Step own = step;
      for (int row = 0, rows = place.rows; row < rows; ++row) {
        if (!layer.present[row]) continue;
        const Link link{static_cast<int>(layer.from[row].pixel),
                        static_cast<int>(layer.to[row].pixel)};
        ForEachLane([&](int lane) {
          const Pair next = own(Pair{pairs.exact[row][lane], pairs.bound[row][lane]}, link,
                                tiles[kIndex][row][lane]...);
          pairs.Set(row, lane, {next.first, next.second});
        });
      }
    });
  });
}

// Replaces each pair of a tile by finish(pair, pixel).
template <typename Finish>
void FinishPairs(const Nchw& shape, const Finish& finish, const Place& place, BoundedTile& pairs) {
  Vectorized([&] {
    const Finish own = finish;
    Position at = PositionOf(place.row, shape);
    for (int row = 0, rows = place.rows; row < rows; ++row, at.Advance(shape.pixels())) {
      ForEachLane([&, pixel = static_cast<int>(at.pixel)](int lane) {
        pairs.Set(row, lane, own(Pair{pairs.exact[row][lane], pairs.bound[row][lane]}, pixel));
      });
    }
  });
}

// For a convolution: the pixels of the result that each pixel of the source goes into, with the tap
// that joins the two.
class Reach {
 public:
  Reach(const Windowing& windowing, Direction direction);

  int64_t taps() const { return taps_; }

  // Calls visit(other pixel, tap) for each that `pixel` is joined to.
  template <typename Visit>
  void ForEachFrom(int64_t pixel, const Visit& visit) const {
    for (const Join& down : lines_[pixel / std::ssize(columns_)]) {
      for (const Join& across : columns_[pixel % std::ssize(columns_)])
        visit(down.pixel + across.pixel, down.tap + across.tap);
    }
  }

 private:
  // One axis's part of both numbers.
  struct Join {
    int64_t pixel;
    int64_t tap;
  };
  using Joins = std::vector<std::vector<Join>>;

  int64_t taps_;
  // Along the depth and the height together.
  Joins lines_;
  Joins columns_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_WINDOWS_H_
