#ifndef ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_
#define ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_

#include "backends/onednn/api.h"
#include "models/graph/shape.h"

// Between oneDNN's memory descriptors and a recording's layouts. Both throw dnnl::error.

namespace zooparity::onednn {

Desc F32(const Shape& shape, Tag tag);
Desc Strided(const Shape& shape, const Dims& strides);
// Row-major.
inline Desc Plain(const Shape& shape) { return Strided(shape, StridesOf(shape)); }

Layout LayoutOf(const Desc& desc);

Desc DescOf(const Shape& shape, const Layout& layout);

// The first format that gives `layout`.
Tag TagOf(const Shape& shape, const Layout& layout);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_
