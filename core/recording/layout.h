#ifndef ZOOPARITY_CORE_RECORDING_LAYOUT_H_
#define ZOOPARITY_CORE_RECORDING_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/program/shape.h"
#include "zooparity/program.pb.h"

namespace zooparity {

Layout RowMajor(const Shape& shape);

// NHWC for four axes, and NDHWC for five; row-major otherwise.
Layout ChannelsLast(const Shape& shape);

// Whether every element has the same offset in both. The stride of an axis of length 1 is free.
bool SameLayout(const Shape& shape, const Layout& a, const Layout& b);

// For each coordinate on `axis`, its part of an element's offset. The parts of the axes add up.
std::vector<int64_t> AxisOffsets(const Shape& shape, const Layout& layout, int axis);

// The dense layout of `shape` that has the order of axes and the blocks of `model`.
Layout LayoutLike(const Layout& model, const Shape& shape);

// The least capacity that holds every element, or nothing if the layout is malformed. It is in
// floating point, which no stride from a file can overflow.
std::optional<double> ExtentOf(const Shape& shape, const Layout& layout);

// Whether a layout from a file keeps every element of `shape` inside its capacity.
bool IsSound(const Shape& shape, const Layout& layout);

// The axes from the outermost in, one letter for each. A blocked axis is a capital, and its blocks
// follow: "nChw16c". A shape with more axes than `letters` takes the alphabet.
std::string LayoutName(const Shape& shape, const Layout& layout,
                       absl::string_view letters = "nchw");

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_LAYOUT_H_
