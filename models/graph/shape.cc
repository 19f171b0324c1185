#include "models/graph/shape.h"

#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"

namespace zooparity {
namespace {

int64_t LengthOr1(const Shape& shape, size_t axis) { return axis < shape.size() ? shape[axis] : 1; }

Slide SlideOf(const Window::Axis& axis) { return {axis.size(), axis.stride(), axis.padding()}; }

void Store(const Slide& slide, Window::Axis& axis) {
  axis.set_size(slide.size);
  axis.set_stride(slide.stride);
  axis.set_padding(slide.padding);
}

}  // namespace

Shape ShapeOf(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }

int64_t ElementCount(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string ShapeName(std::span<const int64_t> shape) { return absl::StrJoin(shape, "x"); }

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
      w(LengthOr1(shape, 3)) {}

int64_t Slide::OutputLength(int64_t input_length) const {
  const int64_t room = input_length + 2 * padding - size;
  return room < 0 ? 0 : room / stride + 1;
}

Slides Slides::Of(const Operation& operation) {
  if (!operation.attributes().has_window()) return {};
  const Window& window = operation.attributes().window();
  return {SlideOf(window.height()), SlideOf(window.width())};
}

Window Slides::ToWindow() const {
  Window window;
  Store(rows, *window.mutable_height());
  Store(columns, *window.mutable_width());
  return window;
}

}  // namespace zooparity
