#ifndef ZOOPARITY_JUDGE_BOUNDS_TILE_H_
#define ZOOPARITY_JUDGE_BOUNDS_TILE_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "core/base/portable.h"
#include "core/base/vectorized.h"
#include "core/program/shape.h"

// The judge reads a tensor as a table, with a row for each pixel of each sample and a column for
// each channel. It works on one tile of that at a time, which stays in the first cache, so no fp64
// copy of a whole image is made. A vector's lanes are channels, so a loop is written as for one
// element or one channel, whatever the layout.

namespace zooparity::audit {

inline constexpr int kLanes = 16;
inline constexpr int kTileRows = 32;

inline int64_t RowsOf(const Nchw& shape) { return shape.n * shape.pixels(); }
inline int64_t BlocksOf(const Nchw& shape) { return (shape.c + kLanes - 1) / kLanes; }

// Where a tile lies. At a tensor's edges it has fewer rows or lanes.
struct Place {
  static Place In(const Nchw& shape, int64_t row, int64_t channel) {
    return {row, channel, static_cast<int>(std::min<int64_t>(kTileRows, RowsOf(shape) - row)),
            static_cast<int>(std::min<int64_t>(kLanes, shape.c - channel))};
  }

  int64_t block() const { return channel / kLanes; }
  // The row-major index of one of its elements.
  int64_t Index(const Nchw& shape, int tile_row, int lane) const {
    return shape.Index((row + tile_row) / shape.pixels(), channel + lane) +
           (row + tile_row) % shape.pixels();
  }

  int64_t row;
  int64_t channel;
  int rows;
  int lanes;
};

// One row of the table.
struct Position {
  // Moves on to the next row, and returns whether that begins a sample.
  bool Advance(int64_t pixels) {
    if (++pixel < pixels) return false;
    *this = {sample + 1, 0};
    return true;
  }

  int64_t sample;
  int64_t pixel;
};

inline Position PositionOf(int64_t row, const Nchw& shape) {
  return {row / shape.pixels(), row % shape.pixels()};
}

template <int kCount>
struct alignas(64) Numbers : std::array<double, kCount> {
  double Sum() const { return std::accumulate(this->begin(), this->end(), 0.0); }
  double Max() const { return std::ranges::max(*this); }
};

// One for each of a tile's channels.
using Lanes = Numbers<kLanes>;

using Tile = std::array<Lanes, kTileRows>;
// The same, with the rows of each channel side by side.
using TurnedTile = std::array<Numbers<kTileRows>, kLanes>;

template <typename Step>
void ForEachLane(const Step& step) {
  InStep<kLanes>(step);
}

// For totals over all lanes, which need no place for each: fewer stay in fewer registers.
inline constexpr int kSlots = kLanes / 2;

using Slots = Numbers<kSlots>;

// Calls step(lane, slot).
template <typename Step>
void ForEachLaneAndSlot(const Step& step) {
  for (int first = 0; first < kLanes; first += kSlots)
    InStep<kSlots>([&](int slot) { step(first + slot, slot); });
}

// Calls step(row, lane) for a tile's elements, and for its spare lanes too.
template <typename Step>
void ForEachElement(const Place& place, const Step& step) {
  Vectorized([&] {
    // A copy cannot be written to by the loop, so what it captured stays in registers.
    const Step own = step;
    for (int row = 0, rows = place.rows; row < rows; ++row)
      ForEachLane([&](int lane) { own(row, lane); });
  });
}

// Calls change(a copy of `state`) in vectorised code, and keeps the copy, which can stay in
// registers.
template <typename State, typename Change>
void Update(State& state, const Change& change) {
  Vectorized([&] {
    State own = state;
    change(own);
    state = own;
  });
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_TILE_H_
