#include "core/recording/layout.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

int64_t BlockLength(const Layout& layout, int axis) {
  int64_t length = 1;
  for (const Layout::Block& block : layout.blocks())
    length *= block.axis() == axis ? block.size() : 1;
  return length;
}

// Keeps the blocks that `layout` has.
Layout Dense(const Shape& shape, const std::vector<int>& axes_outermost_first, Layout layout = {}) {
  layout.mutable_strides()->Resize(static_cast<int>(shape.size()), 0);
  int64_t stride = 1;
  for (const Layout::Block& block : layout.blocks()) stride *= block.size();
  for (size_t i = shape.size(); i-- > 0;) {
    const int axis = axes_outermost_first[i];
    layout.set_strides(axis, stride);
    stride *= (shape[axis] - 1) / BlockLength(layout, axis) + 1;
  }
  layout.set_capacity(stride);
  return layout;
}

std::vector<int> AxesOutermostFirst(const Layout& layout) {
  std::vector<int> axes(layout.strides_size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return layout.strides(axis); });
  return axes;
}

}  // namespace

Layout RowMajor(const Shape& shape) {
  std::vector<int> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  return Dense(shape, axes);
}

Layout ChannelsLast(const Shape& shape) {
  if (shape.size() == 5) return Dense(shape, {0, 2, 3, 4, 1});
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

Layout LayoutLike(const Layout& model, const Shape& shape) {
  return Dense(shape, AxesOutermostFirst(model), model);
}

std::optional<double> ExtentOf(const Shape& shape, const Layout& layout) {
  constexpr int kMostBlocks = 6;
  constexpr int64_t kLargestBlock = 256;
  if (layout.strides_size() != std::ssize(shape) || layout.blocks_size() > kMostBlocks)
    return std::nullopt;
  double end = 1;
  for (const Layout::Block& block : layout.blocks()) {
    if (block.axis() < 0 || block.axis() >= std::ssize(shape)) return std::nullopt;
    if (block.size() < 1 || block.size() > kLargestBlock) return std::nullopt;
    end *= static_cast<double>(block.size());
  }
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (layout.strides(axis) < 0) return std::nullopt;
    const int64_t last = (shape[axis] - 1) / BlockLength(layout, axis);
    end += static_cast<double>(last) * static_cast<double>(layout.strides(axis));
  }
  return end;
}

bool IsSound(const Shape& shape, const Layout& layout) {
  const std::optional<double> extent = ExtentOf(shape, layout);
  return extent && *extent <= static_cast<double>(layout.capacity()) &&
         ElementCount(shape) <= layout.capacity();
}

std::string LayoutName(const Shape& shape, const Layout& layout, absl::string_view letters) {
  const auto letter = [&](int axis) {
    return shape.size() <= letters.size() ? letters[axis] : static_cast<char>('a' + axis % 26);
  };
  // Axes of length 1 leave the order open, and the plain name is then the clearest.
  const Layout plain = RowMajor(shape);
  const Layout& named =
      layout.blocks().empty() && SameLayout(shape, layout, plain) ? plain : layout;
  std::string name;
  for (const int axis : AxesOutermostFirst(named)) {
    name += BlockLength(named, axis) > 1 ? absl::ascii_toupper(letter(axis)) : letter(axis);
  }
  for (const Layout::Block& block : named.blocks())
    absl::StrAppend(&name, block.size(), std::string(1, letter(block.axis())));
  return name;
}

}  // namespace zooparity
