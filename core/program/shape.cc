#include "core/program/shape.h"

#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"

namespace zooparity {
namespace {

constexpr int64_t kLargestWindowNumber = 1 << 20;

int64_t LengthOr1(const Shape& shape, size_t axis) { return axis < shape.size() ? shape[axis] : 1; }

Slide SlideOf(const Window::Axis& axis) {
  // The clamp keeps a file's number from overflowing. IsSound then refuses it.
  const int64_t dilation = std::min(axis.gaps(), kLargestWindowNumber) + 1;
  return {axis.size(),    axis.stride(), axis.padding(), dilation, axis.extra_end_padding(),
          axis.round_up()};
}

void Store(const Slide& slide, Window::Axis& axis) {
  axis.set_size(slide.size);
  axis.set_stride(slide.stride);
  axis.set_padding(slide.padding);
  axis.set_extra_end_padding(slide.extra_end_padding);
  axis.set_gaps(slide.dilation - 1);
  axis.set_round_up(slide.round_up);
}

}  // namespace

Shape ShapeOf(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string ShapeName(std::span<const int64_t> shape) {
  return shape.empty() ? "scalar" : absl::StrJoin(shape, "x");
}

Shape CoordinatesOf(int64_t index, const Shape& shape) {
  Shape coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinates;
}

Nchw::Nchw(const Shape& shape)
    : n(LengthOr1(shape, 0)),
      c(LengthOr1(shape, 1)),
      h(LengthOr1(shape, 2)),
      w(LengthOr1(shape, 3)) {
  if (shape.size() <= 4) return;
  unfolded = shape;
  w = ElementCount(std::span(shape).subspan(3));
}

bool BroadcastsTo(const Shape& part, const Shape& whole) {
  return std::ranges::equal(part, whole, [](int64_t a, int64_t b) { return a == b || a == 1; });
}

Shape Permuted(const Shape& shape, std::span<const int> order) {
  Shape permuted(order.size());
  std::ranges::transform(order, permuted.begin(), [&](int axis) { return shape[axis]; });
  return permuted;
}

Shape StridesOf(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies<>());
  return strides;
}

bool Slide::IsSound() const {
  return std::min({size, stride, dilation}) >= 1 && padding >= 0 && extra_end_padding >= -padding &&
         std::max({size, stride, dilation, padding, extra_end_padding}) <= kLargestWindowNumber;
}

int64_t Slide::OutputLength(int64_t input_length) const {
  const int64_t room =
      input_length + padding + end_padding() - span() + (round_up ? stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t last = room / stride;
  return round_up && InputAt(last, 0) >= input_length ? last : last + 1;
}

int64_t Slide::EndReach(int64_t input_length) const {
  const int64_t reach = InputAt(OutputLength(input_length) - 1, 0) + span() - input_length;
  // Beyond the limit, the padding would make room for a window that ceil mode has dropped.
  return std::clamp(end_padding(), reach, reach + stride - 1);
}

int64_t Slide::CountUnder(int64_t output, int64_t input_length) const {
  const auto [first, end] = InputsUnder(output, input_length);
  return first < end ? (end - first - 1) / dilation + 1 : 0;
}

bool Slide::HasEmptyWindow(int64_t input_length) const {
  const int64_t outputs = OutputLength(input_length);
  // Of the windows that start inside the input, none is empty.
  for (int64_t output = 0; output < outputs && InputAt(output, 0) < 0; ++output) {
    if (CountUnder(output, input_length) == 0) return true;
  }
  return InputAt(outputs - 1, 0) >= input_length;
}

Slides Slides::Of(std::span<const Slide> slides) {
  return {slides[slides.size() - 2], slides.back(), slides.size() > 2 ? slides[0] : Slide()};
}

Slides Slides::Of(const Operation& operation) {
  if (!operation.attributes().has_window()) return {};
  const Window& window = operation.attributes().window();
  return {SlideOf(window.height()), SlideOf(window.width()),
          window.has_depth() ? SlideOf(window.depth()) : Slide()};
}

Window Slides::ToWindow() const {
  Window window;
  Store(rows, *window.mutable_height());
  Store(columns, *window.mutable_width());
  if (depth != Slide()) Store(depth, *window.mutable_depth());
  return window;
}

std::vector<Slide> Slides::Along(const Shape& images) const {
  if (images.size() == 5) return {depth, rows, columns};
  return {rows, columns};
}

bool Slides::HasEmptyWindow(const Nchw& x) const {
  const auto [layers, height, width] = x.volume();
  return depth.HasEmptyWindow(layers) || rows.HasEmptyWindow(height) ||
         columns.HasEmptyWindow(width);
}

}  // namespace zooparity
