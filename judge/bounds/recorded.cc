#include "judge/bounds/recorded.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/program/formats.h"
#include "core/recording/layout.h"

namespace zooparity::audit {
namespace {

using Span = std::span<const int64_t>;

// The side of the squares that are transposed in registers.
constexpr int kSide = 8;

std::vector<int64_t> PairwiseSums(Span outer, Span inner) {
  std::vector<int64_t> sums;
  sums.reserve(outer.size() * inner.size());
  for (const int64_t a : outer) {
    for (const int64_t b : inner) sums.push_back(a + b);
  }
  return sums;
}

// Whether `kCount` offsets, from `first` on, follow each other.
template <int kCount>
bool IsRun(Span offsets, size_t first) {
  if (first + kCount > offsets.size()) return false;
  int64_t mismatch = 0;
  for (int i = 0; i < kCount; ++i) mismatch |= offsets[first + i] - offsets[first] - i;
  return mismatch == 0;
}

// The hardware's own prefetching stops at each page, and cannot follow a tile's many rows.
template <typename Element>
void Prefetch(const Element* element, int64_t ahead) {
  __builtin_prefetch(element + ahead, /*rw=*/0, /*locality=*/2);
}

template <int kCount, int kStride, typename Element>
void CopyRuns(const Element* elements, Span starts, int64_t ahead, double* tile) {
  for (const int64_t start : starts) {
    Prefetch(elements + start, ahead);
    InStep<kCount>([&](int i) { tile[i] = elements[start + i]; });
    tile += kStride;
  }
}

// Four elements of each of eight runs. Runs i and i + 4 share a register, so that no element has to
// move from one half of it to the other, which is slow.
template <int kStride, typename Element>
void TransposeFours(const Element* elements, const int64_t* starts, double* tile) {
  using Four [[gnu::vector_size(4 * sizeof(Element))]] = Element;
  using Eight [[gnu::vector_size(kSide * sizeof(Element))]] = Element;
  Eight runs[4], pairs[4], rows[4];
  for (int i = 0; i < 4; ++i) {
    Four low, high;
    std::memcpy(&low, elements + starts[i], sizeof low);
    std::memcpy(&high, elements + starts[i + 4], sizeof high);
    runs[i] = __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
  }
  for (ptrdiff_t i = 0; i < 2; ++i) {
    pairs[i] = __builtin_shufflevector(runs[2 * i], runs[2 * i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
    pairs[i + 2] =
        __builtin_shufflevector(runs[2 * i], runs[2 * i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
  }
  for (int i = 0; i < 4; i += 2) {
    rows[i] = __builtin_shufflevector(pairs[i], pairs[i + 1], 0, 1, 8, 9, 4, 5, 12, 13);
    rows[i + 1] = __builtin_shufflevector(pairs[i], pairs[i + 1], 2, 3, 10, 11, 6, 7, 14, 15);
  }
  // GCC would pass a vector of eight doubles through the stack, unless it has AVX-512.
#pragma GCC unroll 4
  for (ptrdiff_t i = 0; i < 4; ++i)
    InStep<kSide>([&](int j) { tile[i * kStride + j] = rows[i][j]; });
}

template <int kStride, typename Element>
void TransposeRuns(const Element* elements, const int64_t* starts, int64_t ahead, double* tile) {
  for (int i = 0; i < kSide; ++i) Prefetch(elements + starts[i], ahead);
  TransposeFours<kStride>(elements, starts, tile);
  TransposeFours<kStride>(elements + 4, starts, tile + ptrdiff_t{4} * kStride);
}

// tile[i * kStride + j] = elements[outer[i]]
template <int kStride, typename Element>
void Repeat(const Element* elements, Span outer, double* tile) {
  for (const int64_t start : outer) {
    InStep<kStride>(
        [tile, value = static_cast<double>(elements[start])](int j) { tile[j] = value; });
    tile += kStride;
  }
}

// tile[i * kStride + j] = elements[outer[i] + inner[j]]
template <int kStride, typename Element>
void GatherFrom(const Element* elements, Span outer, Span inner, int64_t ahead, double* tile) {
  for (size_t j = 0; j < inner.size(); j += kSide) {
    if (IsRun<2 * kSide>(inner, j)) {
      CopyRuns<2 * kSide, kStride>(elements + inner[j], outer, ahead, tile + j);
      j += kSide;
      continue;
    }
    if (IsRun<kSide>(inner, j)) {
      CopyRuns<kSide, kStride>(elements + inner[j], outer, ahead, tile + j);
      continue;
    }
    const size_t width = std::min<size_t>(kSide, inner.size() - j);
    for (size_t i = 0; i < outer.size(); i += kSide) {
      if (width == kSide && IsRun<kSide>(outer, i)) {
        TransposeRuns<kStride>(elements + outer[i], &inner[j], ahead, tile + i * kStride + j);
        continue;
      }
      for (size_t row = i; row < std::min(i + kSide, outer.size()); ++row) {
        for (size_t column = j; column < j + width; ++column)
          tile[row * kStride + column] = elements[outer[row] + inner[column]];
      }
    }
  }
}

}  // namespace

Recorded::Tables::Tables(Axes all) : axes(std::move(all)), pixels(axes[2]) {
  for (size_t axis = 3; axis < axes.size(); ++axis) pixels = PairwiseSums(pixels, axes[axis]);
  const Offsets &samples = axes[0], &channels = axes[1],
                &rows = pixels.size() > 1 ? pixels : samples;
  const int64_t step = rows.size() > 1 ? rows[1] : 0;
  ahead = kTileRows * std::max<int64_t>(step, 4);
  has_one_row = samples.back() == 0 && pixels.back() == 0;
  is_channels_last = channels.back() < step;
}

Recorded::Recorded(DataType type, const Shape& shape, const Layout& layout, const std::byte* buffer)
    : shape_(shape), type_(type), buffer_(buffer) {
  const NumberFormat& format = FormatOf(type);
  const auto own = [this](DataType held, auto copy) {
    held_ = held;
    const auto shared = std::make_shared<decltype(copy)>(std::move(copy));
    buffer_ = reinterpret_cast<const std::byte*>(shared->data());
    owner_ = shared;
  };
  if (format.bytes <= 2) {
    own(DATA_TYPE_F32, Widened(type, std::span(buffer, layout.capacity() * format.bytes)));
  } else if (!format.is_float() && type != DATA_TYPE_I32) {
    Values copy(layout.capacity());
    for (int64_t i = 0; i < std::ssize(copy); ++i) copy[i] = format.load(buffer + i * format.bytes);
    own(DATA_TYPE_F64, std::move(copy));
  }
  Axes axes(shape_.axes().size());
  for (int axis = 0; axis < std::ssize(axes); ++axis)
    axes[axis] = axis < std::ssize(shape) ? AxisOffsets(shape, layout, axis) : Offsets{0};
  tables_ = std::make_shared<Tables>(std::move(axes));
}

Recorded::Recorded(const Recording& recording, TensorId id)
    : Recorded(recording.tensor(id).type(), ShapeOf(recording.tensor(id)),
               recording.plan().buffers(id).layout(), recording.Buffer(id).data()) {}

Recorded::Recorded(const Nchw& shape, Values row_major)
    : Recorded(DATA_TYPE_F64, shape.axes(), RowMajor(shape.axes()), nullptr) {
  *values_ = std::move(row_major);
  owner_ = values_;
  buffer_ = reinterpret_cast<const std::byte*>(values_->data());
}

Recorded Recorded::Owning(DataType type, const Shape& shape, const Layout& layout,
                          std::shared_ptr<const void> elements) {
  Recorded tensor(type, shape, layout, static_cast<const std::byte*>(elements.get()));
  tensor.owner_ = std::move(elements);
  return tensor;
}

Recorded Recorded::With(Axes axes) const {
  Recorded other = *this;
  Shape lengths;
  for (const Offsets& offsets : axes) lengths.push_back(std::ssize(offsets));
  other.shape_ = Nchw(lengths);
  other.tables_ = std::make_shared<Tables>(std::move(axes));
  other.values_ = std::make_shared<Values>();
  return other;
}

Recorded Recorded::BroadcastTo(const Nchw& whole) const {
  const Shape lengths = whole.axes();
  if (lengths == shape_.axes()) return *this;
  Axes axes = tables_->axes;
  axes.resize(lengths.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis].resize(lengths[axis]);
  return With(std::move(axes));
}

Recorded Recorded::Permuted(const std::array<int, 4>& order) const {
  Axes axes(order.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = tables_->axes[order[axis]];
  return With(std::move(axes));
}

std::optional<Recorded> Recorded::Reshaped(const Nchw& shape) const {
  const auto row_major = [](const Shape& lengths) {
    Axes axes(lengths.size());
    for (int axis = 0; axis < std::ssize(axes); ++axis)
      axes[axis] = AxisOffsets(lengths, RowMajor(lengths), axis);
    return axes;
  };
  if (tables_->axes != row_major(shape_.axes())) return std::nullopt;
  return With(row_major(shape.axes()));
}

Recorded Recorded::GroupedBy(const Nchw& kept) const {
  if (kept.n == 1 && kept.c == shape_.c && kept.pixels() == 1) return *this;
  Shape lengths = kept.axes();
  lengths.resize(tables_->axes.size(), 1);
  Axes axes(4, Offsets{0});
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    Offsets& joined = axes[lengths[axis] > 1 ? 1 : axis == 0 ? 0 : 2];
    joined = PairwiseSums(joined, tables_->axes[axis]);
  }
  return With(std::move(axes));
}

Recorded::Rows Recorded::RowsAt(const Place& place, RowOffsets& scratch) const {
  Position at = PositionOf(place.row, shape_);
  if (at.pixel + place.rows <= shape_.pixels())
    return {tables_->axes[0][at.sample], Span(tables_->pixels).subspan(at.pixel, place.rows)};
  for (int row = 0; row < place.rows; ++row, at.Advance(shape_.pixels()))
    scratch[row] = tables_->axes[0][at.sample] + tables_->pixels[at.pixel];
  return {0, Span(scratch).first(place.rows)};
}

Span Recorded::ChannelsOf(const Place& place) const {
  return Span(tables_->axes[1]).subspan(place.channel, place.lanes);
}

template <int kStride>
void Recorded::Gather(int64_t start, Span outer, Span inner, double* tile) const {
  const bool is_repeated =
      inner.front() == inner.back() && std::ranges::count(inner, inner.front()) == kStride;
  WithElements([&](const auto* elements) {
    // It is a loop of its own, since one more path in GatherFrom halves the speed of the others.
    if (is_repeated)
      return Vectorized([&] { Repeat<kStride>(elements + start + inner.front(), outer, tile); });
    Vectorized([&] { GatherFrom<kStride>(elements + start, outer, inner, tables_->ahead, tile); });
  });
}

void Recorded::Load(const Place& place, Tile& tile) const {
  if (place.lanes < kLanes) std::fill_n(tile.begin(), place.rows, Lanes{});
  RowOffsets scratch;
  const Rows rows = RowsAt(place, scratch);
  Gather<kLanes>(rows.start, rows.offsets, ChannelsOf(place), reinterpret_cast<double*>(&tile));
}

void Recorded::Load(const Place& place, std::span<const Position> rows, Tile& tile) const {
  if (place.lanes < kLanes) std::fill_n(tile.begin(), place.rows, Lanes{});
  RowOffsets offsets;
  for (int row = 0; row < place.rows; ++row)
    offsets[row] = tables_->axes[0][rows[row].sample] + tables_->pixels[rows[row].pixel];
  Gather<kLanes>(0, Span(offsets).first(place.rows), ChannelsOf(place),
                 reinterpret_cast<double*>(&tile));
}

void Recorded::Load(const Place& place, TurnedTile& tile) const {
  if (place.rows < kTileRows) tile = {};
  RowOffsets scratch;
  const Rows rows = RowsAt(place, scratch);
  Gather<kTileRows>(rows.start, ChannelsOf(place), rows.offsets, reinterpret_cast<double*>(&tile));
}

void Recorded::Widen() const {
  values_->resize(size());
  Tile tile;
  ForEachPlace([&](const Place& place) {
    Load(place, tile);
    Store(tile, place, shape_, *values_);
  });
}

void Store(const Tile& tile, const Place& place, const Nchw& shape, Values& values) {
  const int64_t pixels = shape.pixels();
  Position at = PositionOf(place.row, shape);
  for (int row = 0; row < place.rows; ++row, at.Advance(pixels)) {
    double* const first = &values[shape.Index(at.sample, place.channel) + at.pixel];
    for (int lane = 0; lane < place.lanes; ++lane) first[lane * pixels] = tile[row][lane];
  }
}

}  // namespace zooparity::audit
