#ifndef ZOOPARITY_JUDGE_RULES_WINDOWS_H_
#define ZOOPARITY_JUDGE_RULES_WINDOWS_H_

#include <algorithm>
#include <array>
#include <vector>

#include "judge/bounds/recorded.h"

// Which pixels the windows of a pooling or a convolution join.

namespace zooparity::audit {

// For each pixel of one plane, some pixels of another.
using Links = std::vector<std::vector<int64_t>>;

// The pixels under each window, in row-major order and without the padding.
Links WindowsOf(const Operation& operation, const Nchw& x, const Nchw& y);

// The windows over each of `pixels`.
Links Reversed(const Links& windows, int64_t pixels);

// The most windows of a pooling that share one pixel.
double Overlap(const Operation& operation);

// What an average pooling divides each window's sum by.
Values DivisorsOf(const Operation& operation, const Links& windows);

// One link of each row of a tile. A row that has fewer is not `present`, and leads to the first
// pixel of its sample.
struct Layer {
  std::array<Position, kTileRows> from;
  std::array<Position, kTileRows> to;
  std::array<double, kTileRows> present;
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
      layer.present[row] = i < linked.size() ? 1 : 0;
      layer.to[row] = {layer.from[row].sample, i < linked.size() ? linked[i] : 0};
    }
    visit(layer);
  }
}

// The same for a convolution, which also needs the tap that joins two pixels.
class Reach {
 public:
  // From the pixels of x to those of y that read them, and the other way.
  static Reach Forward(const Slides& window, const Nchw& x, const Nchw& y) {
    return {window, x, y, /*from_x=*/true};
  }
  static Reach Backward(const Slides& window, const Nchw& x, const Nchw& y) {
    return {window, x, y, /*from_x=*/false};
  }

  int64_t taps() const { return taps_; }

  // Calls visit(other pixel, tap) for each that `pixel` is joined to.
  template <typename Visit>
  void ForEachFrom(int64_t pixel, const Visit& visit) const {
    for (const Join& down : rows_[pixel / std::ssize(columns_)]) {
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

  Reach(const Slides& window, const Nchw& x, const Nchw& y, bool from_x);

  int64_t taps_;
  Joins rows_;
  Joins columns_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_WINDOWS_H_
