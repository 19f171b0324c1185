#include "judge/executors/gpu/unpacking.h"

#include <vector>

#include "core/recording/layout.h"

namespace zooparity::gpu_audit {
namespace {

Offsets OffsetsOf(Chain& chain, const Shape& shape, const Layout& layout, int axis) {
  if (axis >= std::ssize(shape) || shape[axis] == 1) return {nullptr, 0};
  if (layout.blocks().empty()) return {nullptr, static_cast<int>(layout.strides(axis))};
  const std::vector<int64_t> offsets = AxisOffsets(shape, layout, axis);
  return {chain.Constant(std::vector<int>(offsets.begin(), offsets.end())), 0};
}

bool IsRepeated(const Offsets& offsets) { return offsets.table == nullptr && offsets.stride == 0; }

}  // namespace

bool FitsTable(const Manifest& manifest, TensorId id) {
  const Tensor& tensor = manifest.program().tensors(id);
  return CanRearrange(tensor.type()) && tensor.shape_size() <= 4 &&
         ElementCount(ShapeOf(tensor)) <= Chain::kMostElements &&
         manifest.plan().buffers(id).layout().capacity() <= Chain::kMostElements;
}

Unpacked Unpack(Chain chain, Workspace& workspace, const Manifest& manifest, TensorId id,
                const std::byte* buffer) {
  const Tensor& tensor = manifest.program().tensors(id);
  const Shape shape = ShapeOf(tensor);
  const auto along = [&](int axis) {
    return OffsetsOf(chain, shape, manifest.plan().buffers(id).layout(), axis);
  };
  const Buffer source{buffer, tensor.type(), along(0), along(1), along(2), along(3)};
  const auto [n, c, h, w, unfolded] = Nchw(shape);
  Table whole{nullptr, static_cast<int>(n), static_cast<int>(c), static_cast<int>(h),
              static_cast<int>(w)},
      distinct = whole;
  // A result's digest is taken from all of its table.
  if (tensor.origin() != ORIGIN_COMPUTED) {
    if (whole.c > 1 && IsRepeated(source.channels)) {
      distinct.c = whole.row_stride = 1;
      whole.channel_stride = 0;
    }
    if (whole.rows() > 1 && IsRepeated(source.samples) && IsRepeated(source.rows) &&
        IsRepeated(source.columns)) {
      distinct.n = distinct.h = distinct.w = 1;
      whole.row_stride = 0;
    }
  }
  whole.values = distinct.values =
      reinterpret_cast<float*>(workspace.Keep(distinct.size() * sizeof(float)));
  return {whole, Rearrange(chain, source, distinct)};
}

}  // namespace zooparity::gpu_audit
