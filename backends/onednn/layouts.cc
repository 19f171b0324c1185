#include "backends/onednn/layouts.h"

#include "backends/recording/layout.h"

namespace zooparity::onednn {

Desc F32(const Shape& shape, Tag tag) { return {shape, dnnl::memory::data_type::f32, tag}; }

Desc Strided(const Shape& shape, const Dims& strides) {
  return {shape, dnnl::memory::data_type::f32, strides};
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
  layout.set_capacity(static_cast<int64_t>(desc.get_size() / sizeof(float)));
  return layout;
}

// oneDNN builds a descriptor with inner blocks from a format's name only.
Desc DescOf(const Shape& shape, const Layout& layout) {
  if (!layout.blocks().empty()) return F32(shape, TagOf(shape, layout));
  return Strided(shape, {layout.strides().begin(), layout.strides().end()});
}

Tag TagOf(const Shape& shape, const Layout& layout) {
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
