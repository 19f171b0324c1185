#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_TILES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_TILES_H_

#include <array>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "judge/bounds/expectation.h"

// Turns functions of single elements into functions of tiles.

namespace zooparity::audit {

using Field = Expectation::Fill;

// The terms of one long sum for each channel. They have the shape of `like`, and are best read in
// its order.
struct TiledTerms {
  Recorded like;
  std::function<void(const Place&, Tile&)> load;
};

// An operand of a map. If all its rows are the same, that row is widened once.
class TileReader {
 public:
  explicit TileReader(Recorded tensor);

  // The rows of a tile are those of the result, each masked by row_mask(). They may lie in `tile`.
  const Lanes* Read(const Place& place, Tile& tile) const {
    if (!row_.empty()) return &row_[place.block()];
    tensor_.Load(place, tile);
    return tile.data();
  }
  int row_mask() const { return row_.empty() ? ~0 : 0; }

 private:
  Recorded tensor_;
  // By block of channels.
  std::vector<Lanes> row_;
};

// Calls use(row, lane, function(the operands' elements there...)).
template <size_t kCount, typename Function, typename Use>
void MapTile(const Place& place, const std::array<TileReader, kCount>& operands,
             const Function& function, const Use& use) {
  std::array<Tile, kCount> tiles;
  std::array<const Lanes*, kCount> rows;
  std::array<int, kCount> masks;
  for (size_t i = 0; i < kCount; ++i) {
    rows[i] = operands[i].Read(place, tiles[i]);
    masks[i] = operands[i].row_mask();
  }
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ForEachElement(place, [rows, masks, function, use](int row, int lane) {
      use(row, lane, function(rows[kIndex][row & masks[kIndex]][lane]...));
    });
  }
  (std::make_index_sequence<kCount>());
}

// Loads the operands' joined channels, counted from their channel `first`.
void LoadSideBySide(const std::vector<Recorded>& operands, int64_t first, const Place& place,
                    Tile& tile);

// A stack whose every instruction works on a whole tile. Its bottom is `result`.
class TileStack {
 public:
  TileStack(const std::vector<Recorded>& operands, const Place& place, BoundedTile& result,
            std::vector<BoundedTile>& rest)
      : operands_(operands), place_(place), result_(result), rest_(rest) {}

  void Push(BoundedValue value);
  void Load(int operand);

  template <typename Function>
  void Fold(int operand, Function function) {
    Tile x;
    operands_[operand].Load(place_, x);
    ForEachElement(place_, [&top = FromTop(0), &x, function](int row, int lane) {
      top.Set(row, lane, function(top.At(row, lane), x[row][lane]));
    });
  }
  template <typename Function>
  void Unary(Function function) {
    ForEachElement(place_, [&a = FromTop(0), function](int row, int lane) {
      a.Set(row, lane, function(a.At(row, lane)));
    });
  }
  template <typename Function>
  void Binary(Function function) {
    ForEachElement(place_, [&a = FromTop(1), &b = FromTop(0), function](int row, int lane) {
      a.Set(row, lane, function(a.At(row, lane), b.At(row, lane)));
    });
    size_ -= 1;
  }
  template <typename Function>
  void Ternary(Function function) {
    ForEachElement(
        place_, [&a = FromTop(2), &b = FromTop(1), &c = FromTop(0), function](int row, int lane) {
          a.Set(row, lane, function(a.At(row, lane), b.At(row, lane), c.At(row, lane)));
        });
    size_ -= 2;
  }

 private:
  BoundedTile& FromTop(int depth) {
    return size_ - depth == 1 ? result_ : rest_[size_ - depth - 2];
  }

  const std::vector<Recorded>& operands_;
  const Place& place_;
  BoundedTile& result_;
  std::vector<BoundedTile>& rest_;
  int size_ = 0;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_TILES_H_
