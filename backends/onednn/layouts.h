#ifndef ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_
#define ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_

#include "backends/onednn/api.h"
#include "core/program/shape.h"

// Between oneDNN's memory descriptors and a recording's layouts. Both throw dnnl::error.

namespace zooparity::onednn {

dnnl::memory::data_type TypeOf(DataType type);

Layout LayoutOf(const Desc& desc);

Desc DescOf(const Shape& shape, DataType type, const Layout& layout);

// The first format that gives `layout`.
Tag TagOf(const Shape& shape, const Layout& layout);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_LAYOUTS_H_
