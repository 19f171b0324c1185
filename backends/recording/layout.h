#ifndef ZOOPARITY_BACKENDS_RECORDING_LAYOUT_H_
#define ZOOPARITY_BACKENDS_RECORDING_LAYOUT_H_

#include <cstdint>
#include <vector>

#include "models/graph/shape.h"
#include "zooparity/program.pb.h"

namespace zooparity {

Layout RowMajor(const Shape& shape);

// NHWC for four axes; row-major otherwise.
Layout ChannelsLast(const Shape& shape);

// Whether every element has the same offset in both. The stride of an axis of length 1 is free.
bool SameLayout(const Shape& shape, const Layout& a, const Layout& b);

// For each coordinate on `axis`, its part of an element's offset. The parts of the axes add up.
std::vector<int64_t> AxisOffsets(const Shape& shape, const Layout& layout, int axis);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_RECORDING_LAYOUT_H_
