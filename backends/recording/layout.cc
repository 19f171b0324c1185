#include "backends/recording/layout.h"

#include <numeric>

namespace zooparity {
namespace {

Layout Dense(const Shape& shape, const std::vector<int>& axes_outermost_first) {
  Layout layout;
  layout.mutable_strides()->Resize(static_cast<int>(shape.size()), 0);
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    layout.set_strides(axes_outermost_first[i], stride);
    stride *= shape[axes_outermost_first[i]];
  }
  layout.set_capacity(stride);
  return layout;
}

}  // namespace

Layout RowMajor(const Shape& shape) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return Dense(shape, axes);
}

Layout ChannelsLast(const Shape& shape) {
  return shape.size() == 4 ? Dense(shape, {0, 2, 3, 1}) : RowMajor(shape);
}

bool SameLayout(const Shape& shape, const Layout& a, const Layout& b) {
  if (a.capacity() != b.capacity()) return false;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (AxisOffsets(shape, a, axis) != AxisOffsets(shape, b, axis)) return false;
  }
  return true;
}

std::vector<int64_t> AxisOffsets(const Shape& shape, const Layout& layout, int axis) {
  std::vector<int64_t> offsets(shape[axis]);
  for (int64_t coordinate = 0; coordinate < shape[axis]; ++coordinate) {
    int64_t outer = coordinate;
    int64_t block_stride = 1;
    for (int i = layout.blocks_size(); i-- > 0;) {
      const Layout::Block& block = layout.blocks(i);
      if (block.axis() == axis) {
        offsets[coordinate] += outer % block.size() * block_stride;
        outer /= block.size();
      }
      block_stride *= block.size();
    }
    offsets[coordinate] += outer * layout.strides(axis);
  }
  return offsets;
}

}  // namespace zooparity
