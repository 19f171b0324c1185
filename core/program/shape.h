#ifndef ZOOPARITY_CORE_PROGRAM_SHAPE_H_
#define ZOOPARITY_CORE_PROGRAM_SHAPE_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "zooparity/program.pb.h"

namespace zooparity {

using Shape = std::vector<int64_t>;
// Of elements, in row-major order.
using Indices = std::vector<int64_t>;

// As in NumPy and PyTorch.
inline constexpr size_t kMostAxes = 64;

Shape ShapeOf(const Tensor& tensor);
int64_t ElementCount(std::span<const int64_t> shape);

// "10x64x56x56", or "scalar".
std::string ShapeName(std::span<const int64_t> shape);

// The coordinates of the element at a row-major index.
Shape CoordinatesOf(int64_t index, const Shape& shape);

// A shape of any rank, read as images. Missing axes have length 1, so a matrix is a batch of
// one-pixel images and a dense layer is a 1x1 convolution. Axes beyond the fourth are folded into
// the width, which keeps the row-major order.
struct Nchw {
  explicit Nchw(const Shape& shape);

  // At least four, with none folded.
  Shape axes() const { return unfolded.empty() ? Shape{n, c, h, w} : unfolded; }
  int64_t pixels() const { return h * w; }
  // The depth, the height and the width. Only a shape of five axes is deeper than 1.
  std::array<int64_t, 3> volume() const {
    if (unfolded.size() != 5) return {1, h, w};
    return {unfolded[2], unfolded[3], unfolded[4]};
  }
  int64_t Index(int64_t sample, int64_t channel, int64_t row = 0, int64_t column = 0) const {
    return ((sample * c + channel) * h + row) * w + column;
  }

  // Calls visit(index) for each element of one channel, sample by sample.
  template <typename Visit>
  void ForEachInChannel(int64_t channel, const Visit& visit) const {
    for (int64_t sample = 0; sample < n; ++sample) {
      const int64_t first = Index(sample, channel);
      for (int64_t index = first; index < first + pixels(); ++index) visit(index);
    }
  }

  // Calls visit(indices) for each pixel of each sample, with the elements of all its channels.
  template <typename Visit>
  void ForEachAcrossChannels(const Visit& visit) const {
    Indices row(c);
    for (int64_t place = 0; place < n * pixels(); ++place) {
      for (int64_t channel = 0; channel < c; ++channel)
        row[channel] = Index(place / pixels(), channel) + place % pixels();
      visit(row);
    }
  }

  // Calls visit(index, index in `part`) for each element. `part` has this shape but for axes of
  // length 1, along which it is repeated.
  template <typename Visit>
  void ForEachWith(const Nchw& part, const Visit& visit) const;

  int64_t n, c, h, w;
  // The whole shape, if it has more than four axes.
  Shape unfolded;
};

// Whether `part` has the shape `whole`, but for axes of length 1.
bool BroadcastsTo(const Shape& part, const Shape& whole);

// For each axis of the result, `order` names the axis of `shape` that it is.
Shape Permuted(const Shape& shape, std::span<const int> order);

// The strides of a row-major tensor.
Shape StridesOf(const Shape& shape);

// Calls visit(index, source) for each element of a row-major tensor of `shape`, where `source` is
// the sum of its coordinates times `strides`.
template <typename Visit>
void ForEachStrided(const Shape& shape, const Shape& strides, const Visit& visit) {
  Shape at(shape.size());
  for (int64_t index = 0, source = 0, count = ElementCount(shape); index < count; ++index) {
    visit(index, source);
    for (size_t axis = shape.size(); axis-- > 0;) {
      source += strides[axis];
      if (++at[axis] < shape[axis]) break;
      source -= strides[axis] * std::exchange(at[axis], 0);
    }
  }
}

template <typename Visit>
void Nchw::ForEachWith(const Nchw& part, const Visit& visit) const {
  const Shape whole = axes();
  Shape lengths = part.axes();
  lengths.resize(whole.size(), 1);
  Shape strides = StridesOf(lengths);
  for (size_t axis = 0; axis < whole.size(); ++axis) strides[axis] *= lengths[axis] == 1 ? 0 : 1;
  ForEachStrided(whole, strides, visit);
}

// A window along one axis; see Window.Axis.
struct Slide {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t extra_end_padding = 0;
  bool round_up = false;

  bool operator==(const Slide&) const = default;

  // Whether the numbers are in range. The other methods need that.
  bool IsSound() const;
  int64_t end_padding() const { return padding + extra_end_padding; }
  // From the first tap to the last.
  int64_t span() const { return (size - 1) * dilation + 1; }
  // 0 if the window does not fit.
  int64_t OutputLength(int64_t input_length) const;
  // The end padding, and what the last window overhangs it by: for a library with no ceil mode.
  int64_t EndReach(int64_t input_length) const;
  // The input position under tap `tap` of window `output`; outside the input for padding.
  int64_t InputAt(int64_t output, int64_t tap) const {
    return output * stride - padding + tap * dilation;
  }
  // The input positions under window `output` that are not padding, `dilation` apart: the first,
  // and a limit past the last.
  std::pair<int64_t, int64_t> InputsUnder(int64_t output, int64_t input_length) const {
    const int64_t start = InputAt(output, 0);
    return {start >= 0 ? start : (start % dilation + dilation) % dilation,
            std::min(start + span(), input_length)};
  }
  int64_t CountUnder(int64_t output, int64_t input_length) const;
  // Whether some window holds nothing but padding.
  bool HasEmptyWindow(int64_t input_length) const;
};

// The message Window as plain numbers, for inner loops.
struct Slides {
  Slide rows;
  Slide columns;
  // The default, unless the tensors have five axes.
  Slide depth;

  static Slides Square(Slide slide) { return {slide, slide}; }
  static Slides Cube(Slide slide) { return {slide, slide, slide}; }
  // From two or three, the outermost first.
  static Slides Of(std::span<const Slide> slides);
  // 1x1 for an operation that has no window.
  static Slides Of(const Operation& operation);
  Window ToWindow() const;
  // In the order of Nchw::volume.
  std::array<Slide, 3> all() const { return {depth, rows, columns}; }
  // One for each axis of `images` after the channels.
  std::vector<Slide> Along(const Shape& images) const;

  // As in Slide. The other methods need the first.
  bool IsSound() const { return std::ranges::all_of(all(), &Slide::IsSound); }
  bool HasEmptyWindow(const Nchw& x) const;
  int64_t taps() const { return depth.size * rows.size * columns.size; }
  bool is_dilated() const { return depth.dilation * rows.dilation * columns.dilation > 1; }

  // Calls visit(pixel of x, tap) for all that is no padding under one pixel of y, in row-major
  // order.
  template <typename Visit>
  void ForEachUnder(int64_t pixel, const Nchw& x, const Nchw& y, const Visit& visit) const {
    const auto [layers, height, width] = x.volume();
    const std::array<int64_t, 3> outputs = y.volume();
    const auto along = [](const Slide& slide, int64_t output, int64_t length, const auto& next) {
      auto [input, end] = slide.InputsUnder(output, length);
      int64_t tap = (input - slide.InputAt(output, 0)) / slide.dilation;
      for (; input < end; input += slide.dilation) next(input, tap++);
    };
    const int64_t line = pixel / outputs[2], column = pixel % outputs[2];
    along(depth, line / outputs[1], layers, [&, h = height, w = width](int64_t i, int64_t t) {
      along(rows, line % outputs[1], h, [&](int64_t j, int64_t r) {
        along(columns, column, w, [&](int64_t k, int64_t s) {
          visit((i * h + j) * w + k, (t * rows.size + r) * columns.size + s);
        });
      });
    });
  }
};

// Of a convolution; 1 for any other operation.
inline int64_t GroupsOf(const Operation& operation) {
  return std::max<int64_t>(operation.attributes().groups(), 1);
}

// Of a batch norm.
inline bool HasFusedRelu(const Operation& operation) {
  return operation.opcode() == BATCH_NORM_RELU_TRAINING ||
         operation.opcode() == BATCH_NORM_RELU_INFERENCE ||
         operation.opcode() == BATCH_NORM_RELU_BACKWARD;
}

// Libraries disagree on where an even window lies.
inline bool IsSound(const Lrn& lrn) {
  return lrn.size() > 0 && lrn.size() % 2 == 1 && lrn.size() < (1 << 20) && lrn.alpha() >= 0 &&
         lrn.beta() > 0 && lrn.bias() > 0;
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_SHAPE_H_
