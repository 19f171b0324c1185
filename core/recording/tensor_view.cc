#include "core/recording/tensor_view.h"

#include <algorithm>
#include <type_traits>

#include "core/program/formats.h"
#include "core/program/program.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

// Few enough pixels that a channels-last tile stays in the cache while it is read channel by
// channel.
constexpr size_t kTilePixels = 32;

std::vector<int64_t> PairwiseSums(const std::vector<int64_t>& outer,
                                  const std::vector<int64_t>& inner) {
  std::vector<int64_t> sums;
  sums.reserve(outer.size() * inner.size());
  for (const int64_t a : outer) {
    for (const int64_t b : inner) sums.push_back(a + b);
  }
  return sums;
}

}  // namespace

TensorView::TensorView(DataType type, const Shape& shape, const Layout& layout, std::byte* buffer)
    : type_(type),
      buffer_(buffer),
      size_(ElementCount(shape)),
      row_major_(SameLayout(shape, layout, RowMajor(shape))) {
  if (!shape.empty()) samples_ = AxisOffsets(shape, layout, 0);
  if (shape.size() > 1) channels_ = AxisOffsets(shape, layout, 1);
  for (int axis = 2; axis < std::ssize(shape); ++axis) {
    pixels_ = PairwiseSums(pixels_, AxisOffsets(shape, layout, axis));
  }
}

template <typename Visit>
void TensorView::ForEach(const Visit& visit) const {
  if (row_major_) {
    for (int64_t index = 0; index < size_; ++index) visit(index, index);
    return;
  }
  for (size_t sample = 0; sample < samples_.size(); ++sample) {
    for (size_t tile = 0; tile < pixels_.size(); tile += kTilePixels) {
      const size_t end = std::min(tile + kTilePixels, pixels_.size());
      for (size_t channel = 0; channel < channels_.size(); ++channel) {
        const int64_t plane = samples_[sample] + channels_[channel];
        const size_t first = (sample * channels_.size() + channel) * pixels_.size();
        for (size_t pixel = tile; pixel < end; ++pixel)
          visit(first + pixel, plane + pixels_[pixel]);
      }
    }
  }
}

// Most tensors are fp32, so that format is converted in line, here and in Write.
Values TensorView::Read() const {
  Values values(size_);
  double* const out = values.data();
  if (type_ == DATA_TYPE_F32) {
    const auto* const floats = reinterpret_cast<const float*>(buffer_);
    ForEach([=](size_t index, int64_t offset) { out[index] = floats[offset]; });
  } else {
    const NumberFormat& format = FormatOf(type_);
    ForEach([&](size_t index, int64_t offset) {
      out[index] = format.load(buffer_ + offset * format.bytes);
    });
  }
  return values;
}

void TensorView::CopyFrom(const TensorView& source) const {
  if (type_ != source.type_ || !row_major_ || !source.row_major_) return Write(source.Read());
  std::copy_n(source.buffer_, size_ * SizeOf(type_), buffer_);
}

void TensorView::Write(std::span<const double> values) const {
  if (type_ == DATA_TYPE_F32) {
    auto* const floats = reinterpret_cast<float*>(buffer_);
    ForEach(
        [=](size_t index, int64_t offset) { floats[offset] = static_cast<float>(values[index]); });
  } else {
    const NumberFormat& format = FormatOf(type_);
    ForEach([&](size_t index, int64_t offset) {
      format.store(values[index], buffer_ + offset * format.bytes);
    });
  }
}

}  // namespace zooparity
