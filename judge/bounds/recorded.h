#ifndef ZOOPARITY_JUDGE_BOUNDS_RECORDED_H_
#define ZOOPARITY_JUDGE_BOUNDS_RECORDED_H_

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "core/recording/recording.h"
#include "judge/bounds/tile.h"

namespace zooparity::audit {

// A tensor that the judge reads in place, a tile at a time. Copies are cheap, and share one thread.
class Recorded {
 public:
  // `buffer` must outlive it.
  Recorded(DataType type, const Shape& shape, const Layout& layout, const std::byte* buffer);
  Recorded(const Recording& recording, TensorId id);
  Recorded(const Nchw& shape, Values row_major);
  // Of elements of f32, f64 or i32 that are in no recording. It keeps them alive.
  static Recorded Owning(DataType type, const Shape& shape, const Layout& layout,
                         std::shared_ptr<const void> elements);

  const Nchw& shape() const { return shape_; }
  // As it was stored.
  DataType type() const { return type_; }
  int64_t size() const { return RowsOf(shape_) * shape_.c; }

  // The same for tensors that are the same elements of a recording. A copy of its own has none.
  using Identity = std::tuple<const std::byte*, DataType, std::vector<std::vector<int64_t>>>;
  std::optional<Identity> identity() const {
    return owner_ ? std::nullopt : std::optional(Identity{buffer_, type_, tables_->axes});
  }

  // Repeated along its axes of length 1.
  Recorded BroadcastTo(const Nchw& whole) const;
  // Axis i of the result is axis order[i] of this, which has at most four.
  Recorded Permuted(const std::array<int, 4>& order) const;
  // With the same elements in row-major order. Nothing, unless they are stored in that order.
  std::optional<Recorded> Reshaped(const Nchw& shape) const;
  // With one channel for each element of `kept`, which has this shape but for axes of length 1.
  Recorded GroupedBy(const Nchw& kept) const;
  // Whether all its rows are the same, as those of a broadcast bias are.
  bool has_one_row() const { return tables_->has_one_row; }

  // Calls visit(place) for each tile, in the order that suits the layout. Those of one channel come
  // in the order of their rows.
  template <typename Visit>
  void ForEachPlace(const Visit& visit) const {
    const int64_t rows = RowsOf(shape_), span = tables_->is_channels_last ? shape_.c : kLanes;
    for (int64_t first = 0; first < shape_.c; first += span) {
      for (int64_t row = 0; row < rows; row += kTileRows) {
        for (int64_t channel = first; channel < first + span; channel += kLanes)
          visit(Place::In(shape_, row, channel));
      }
    }
  }

  // Spare lanes become zero. `place` may begin at any channel.
  void Load(const Place& place, Tile& tile) const;
  // With `rows` for those of `place`.
  void Load(const Place& place, std::span<const Position> rows, Tile& tile) const;
  // Spare rows become zero.
  void Load(const Place& place, TurnedTile& tile) const;

  // One element.
  double At(int64_t sample, int64_t channel, int64_t pixel) const {
    const int64_t offset =
        tables_->axes[0][sample] + tables_->axes[1][channel] + tables_->pixels[pixel];
    return WithElements([offset](const auto* elements) -> double { return elements[offset]; });
  }

  // The whole of it, in row-major order. The first call makes that copy.
  const Values& values() const {
    if (values_->empty()) Widen();
    return *values_;
  }
  double operator[](int64_t index) const { return values()[index]; }

 private:
  // For each coordinate on an axis, its part of an element's offset.
  using Offsets = std::vector<int64_t>;
  // At least four.
  using Axes = std::vector<Offsets>;
  using RowOffsets = std::array<int64_t, kTileRows>;

  struct Rows {
    int64_t start;
    std::span<const int64_t> offsets;
  };

  struct Tables {
    explicit Tables(Axes all);

    Axes axes;
    // All axes from the third on, together.
    Offsets pixels;
    // From an element to one that is wanted soon.
    int64_t ahead = 0;
    bool has_one_row = false;
    bool is_channels_last = false;
  };

  template <typename Use>
  std::invoke_result_t<Use, const float*> WithElements(const Use& use) const {
    if (held_ == DATA_TYPE_F64) return use(reinterpret_cast<const double*>(buffer_));
    if (held_ == DATA_TYPE_I32) return use(reinterpret_cast<const int32_t*>(buffer_));
    return use(reinterpret_cast<const float*>(buffer_));
  }
  Recorded With(Axes axes) const;
  // Only a tile that reaches into another sample needs `scratch`.
  Rows RowsAt(const Place& place, RowOffsets& scratch) const;
  std::span<const int64_t> ChannelsOf(const Place& place) const;
  template <int kStride>
  void Gather(int64_t start, std::span<const int64_t> outer, std::span<const int64_t> inner,
              double* tile) const;
  void Widen() const;

  Nchw shape_;
  DataType type_;
  const std::byte* buffer_;
  // The type of the elements in `buffer_`.
  DataType held_ = type_;
  std::shared_ptr<const Tables> tables_;
  std::shared_ptr<Values> values_ = std::make_shared<Values>();
  // Null unless `buffer_` lies in it. Only f32, f64 and i32 are read in place, and the rest from a
  // copy.
  std::shared_ptr<const void> owner_;
};

// Writes a tile into the row-major elements of a tensor.
void Store(const Tile& tile, const Place& place, const Nchw& shape, Values& values);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_RECORDED_H_
