#include "judge/executors/cpu/tiles.h"

#include <algorithm>

namespace zooparity::audit {

TileReader::TileReader(Recorded tensor) : tensor_(std::move(tensor)) {
  const Nchw& shape = tensor_.shape();
  if (!tensor_.has_one_row() || RowsOf(shape) == 1) return;
  Tile tile;
  for (int64_t channel = 0; channel < shape.c; channel += kLanes) {
    Place place = Place::In(shape, 0, channel);
    place.rows = 1;
    tensor_.Load(place, tile);
    row_.push_back(tile[0]);
  }
}

void LoadSideBySide(const std::vector<Recorded>& operands, int64_t first, const Place& place,
                    Tile& tile) {
  if (place.lanes < kLanes) std::fill_n(tile.begin(), place.rows, Lanes{});
  int64_t next = -first;
  for (const Recorded& x : operands) {
    const int64_t origin = std::exchange(next, next + x.shape().c),
                  begin = std::max(place.channel, origin),
                  end = std::min(place.channel + place.lanes, next);
    if (begin >= end) continue;
    const Place part{place.row, begin - origin, place.rows, static_cast<int>(end - begin)};
    if (part.lanes == place.lanes) return x.Load(part, tile);
    Tile own;
    x.Load(part, own);
    for (int row = 0; row < place.rows; ++row)
      std::copy_n(own[row].begin(), part.lanes, &tile[row][begin - place.channel]);
  }
}

void TileStack::Push(BoundedValue value) {
  ++size_;
  ForEachElement(place_,
                 [&top = FromTop(0), value](int row, int lane) { top.Set(row, lane, value); });
}

void TileStack::Load(int operand) {
  ++size_;
  operands_[operand].Load(place_, FromTop(0).exact);
  ForEachElement(place_, [&top = FromTop(0)](int row, int lane) { top.bound[row][lane] = 0; });
}

}  // namespace zooparity::audit
