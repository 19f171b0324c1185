#include "backends/onednn/layouts.h"

#include <map>

#include "core/recording/layout.h"

namespace zooparity::onednn {

dnnl::memory::data_type TypeOf(DataType type) {
  using Type = dnnl::memory::data_type;
  static const auto* const types = new std::map<DataType, Type>{{DATA_TYPE_F32, Type::f32},
                                                                {DATA_TYPE_BF16, Type::bf16},
                                                                {DATA_TYPE_F16, Type::f16},
                                                                {DATA_TYPE_I32, Type::s32}};
  return types->at(type);
}

Layout LayoutOf(const Desc& desc) {
  const Blocking blocking = BlockingOf(desc);
  Layout layout;
  layout.mutable_strides()->Assign(blocking.strides.begin(), blocking.strides.end());
  for (size_t i = 0; i < blocking.block_axes.size(); ++i) {
    Layout::Block& block = *layout.add_blocks();
    block.set_axis(static_cast<int>(blocking.block_axes[i]));
    block.set_size(blocking.block_sizes[i]);
  }
  layout.set_capacity(
      static_cast<int64_t>(desc.get_size() / dnnl::memory::data_type_size(TypeOf(desc))));
  return layout;
}

// oneDNN builds a descriptor with inner blocks from a format's name only.
Desc DescOf(const Shape& shape, DataType type, const Layout& layout) {
  if (!layout.blocks().empty()) return {shape, TypeOf(type), TagOf(shape, layout)};
  return {shape, TypeOf(type), Dims(layout.strides().begin(), layout.strides().end())};
}

Tag TagOf(const Shape& shape, const Layout& layout) {
  // An axis of length 1 makes several formats fit, and not all kernels can take the rare ones.
  if (shape.size() >= 4 && layout.blocks().empty() && !SameLayout(shape, RowMajor(shape), layout) &&
      SameLayout(shape, ChannelsLast(shape), layout))
    return shape.size() == 4 ? Tag::nhwc : Tag::ndhwc;
  for (int number = dnnl_a; number < dnnl_format_tag_last; ++number) {
    const auto tag = static_cast<Tag>(number);
    const Desc candidate(shape, dnnl::memory::data_type::f32, tag, /*allow_empty=*/true);
    if (!candidate || candidate.is_zero()) continue;
    const Layout offered = LayoutOf(candidate);
    if (offered.blocks_size() == layout.blocks_size() && SameLayout(shape, offered, layout)) {
      return tag;
    }
  }
  throw dnnl::error(dnnl_unimplemented, "no format has the layout of an input");
}

}  // namespace zooparity::onednn
