#include "judge/executors/gpu/operand.h"

#include <vector>

namespace zooparity::gpu_audit {
namespace {

// Some axes of a tensor, as one index.
struct Index {
  // Returns null and sets `stride`, if the offsets are evenly spaced.
  const int* Offsets(Chain& chain, int& stride) const {
    bool is_even = true;
    for (size_t axis = 1; axis < lengths.size(); ++axis)
      is_even &= strides[axis - 1] == strides[axis] * lengths[axis];
    stride = strides.empty() ? 0 : static_cast<int>(strides.back());
    if (is_even) return nullptr;
    std::vector<int> offsets;
    ForEachStrided(lengths, strides, [&](int64_t /*index*/, int64_t offset) {
      offsets.push_back(static_cast<int>(offset));
    });
    return chain.Constant(offsets);
  }

  Shape lengths, strides;
};

Windows::Axis AxisOf(const Slide& slide, int64_t x_length, int64_t y_length) {
  return {static_cast<int>(slide.size),    static_cast<int>(slide.stride),
          static_cast<int>(slide.padding), static_cast<int>(slide.dilation),
          static_cast<int>(x_length),      static_cast<int>(y_length)};
}

}  // namespace

Table TableOf(const Operand& operand) {
  const Nchw& shape = operand.shape();
  return {operand.values(),
          static_cast<int>(shape.n),
          static_cast<int>(shape.c),
          static_cast<int>(shape.h),
          static_cast<int>(shape.w),
          static_cast<int>(operand.strides()[3]),
          static_cast<int>(operand.strides()[1])};
}

Operand OperandOf(const Table& table, const Tensor& tensor) {
  const int64_t row = table.row_stride;
  return {table.values,
          Nchw(ShapeOf(tensor)),
          {table.pixels() * row, table.channel_stride, table.w * row, row},
          tensor.type()};
}

Windows WindowsOf(const audit::Windowing& windowing) {
  const auto& [slides, x, y] = windowing;
  return {AxisOf(slides.rows, x.h, y.h), AxisOf(slides.columns, x.w, y.w)};
}

Grid Frame::grid() const {
  const int64_t columns = ElementCount(kept.axes()), spans = kept.n > 1 ? 1 : whole.n;
  return {static_cast<int>(spans), static_cast<int>(ElementCount(whole.axes()) / columns / spans),
          static_cast<int>(columns)};
}

Addressing::Addressing(Chain& chain, const Frame& frame, const Nchw& shape,
                       const Strides& strides) {
  const Shape whole = frame.whole.axes(), kept = frame.kept.axes(), own = shape.axes();
  Index of_rows, of_columns;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (whole[axis] == 1) continue;
    Index& index = kept[axis] > 1 ? of_columns : of_rows;
    index.lengths.push_back(whole[axis]);
    index.strides.push_back(own[axis] == 1 ? 0 : strides[axis]);
  }
  rows = of_rows.Offsets(chain, row_stride);
  columns = of_columns.Offsets(chain, column_stride);
}

}  // namespace zooparity::gpu_audit
