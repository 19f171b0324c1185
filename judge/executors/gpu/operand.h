#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERAND_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERAND_H_

#include <array>
#include <utility>

#include "core/program/shape.h"
#include "judge/executors/gpu/reductions.h"
#include "judge/rules/windows.h"

namespace zooparity::gpu_audit {

// In elements, for samples, channels, height and width.
using Strides = std::array<int64_t, 4>;

// A tensor on the GPU, as the host sees it while it plans.
template <typename Element>
class Strided {
 public:
  Strided(Element* values, Nchw shape, Strides strides, DataType type)
      : values_(values), shape_(std::move(shape)), strides_(strides), type_(type) {}

  static Strided ChannelsLast(Element* values, const Nchw& shape, DataType type) {
    return {values, shape, {shape.pixels() * shape.c, 1, shape.w * shape.c, shape.c}, type};
  }

  Element* values() const { return values_; }
  const Nchw& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  // As the side stored it.
  DataType type() const { return type_; }
  int64_t size() const { return shape_.n * shape_.c * shape_.pixels(); }
  bool has_one_row() const { return size() == shape_.c || strides_[3] == 0; }

 private:
  Element* values_;
  Nchw shape_;
  Strides strides_;
  DataType type_;
};

// A recorded tensor, or a view of one. Its rows are evenly spaced.
using Operand = Strided<float>;

Table TableOf(const Operand& operand);
Operand OperandOf(const Table& table, const Tensor& tensor);
Windows WindowsOf(const audit::Windowing& windowing);

// A shape as a table. It has a column for each element of `kept`, which has the same shape but for
// axes of length 1, and the other axes make its rows.
struct Frame {
  static Frame ByChannels(const Nchw& shape) { return {shape, Nchw({1, shape.c})}; }

  // With a span for each sample, unless the samples are columns.
  Grid grid() const;

  Nchw whole, kept;
};

// Where an operand has the element for each row and column of a frame.
struct Addressing {
  // The operand is repeated along its axes of length 1.
  Addressing(Chain& chain, const Frame& frame, const Nchw& shape, const Strides& strides);

  ZOOPARITY_HOST_DEVICE int operator()(int row, int column) const {
    return (rows == nullptr ? row * row_stride : rows[row]) +
           (columns == nullptr ? column * column_stride : columns[column]);
  }

  // Null where the offsets are evenly spaced, as they nearly always are.
  const int *rows = nullptr, *columns = nullptr;
  int row_stride = 0, column_stride = 0;
};

// An operand as a kernel reads it.
template <typename Element>
struct Reader {
  Reader(Chain& chain, const Frame& frame, const Strided<Element>& operand)
      : values(operand.values()), addressing(chain, frame, operand.shape(), operand.strides()) {}

  ZOOPARITY_HOST_DEVICE double operator()(int row, int column) const {
    return values[addressing(row, column)];
  }

  const Element* values;
  Addressing addressing;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERAND_H_
