#include "judge/executors/gpu/recording_copy.h"

#include <algorithm>
#include <array>

#include "core/base/status_macros.h"
#include "core/recording/layout.h"

namespace zooparity::gpu_audit {
namespace {

// While one parcel travels, those before it are unpacked.
constexpr size_t kLanes = 3;
constexpr size_t kParcelBytes = size_t{48} << 20;

Table TableFor(Workspace& workspace, const Recording& recording, TensorId id) {
  const Shape shape = ShapeOf(recording.tensor(id));
  if (recording.tensor(id).type() != DATA_TYPE_F32 || shape.size() > 4 ||
      recording.plan().buffers(id).layout().capacity() > Chain::kMostElements)
    return {};
  const auto [n, c, h, w, unfolded] = Nchw(shape);
  return {reinterpret_cast<float*>(workspace.Keep(ElementCount(shape) * sizeof(float))),
          static_cast<int>(n), static_cast<int>(c), static_cast<int>(h), static_cast<int>(w)};
}

}  // namespace

RecordingCopy::RecordingCopy(Workspace& workspace, const Recording& recording)
    : recording_(recording), pinned_(workspace.gpu().Pin(recording.bytes())), schedule_(workspace) {
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id)
    tables_.push_back(TableFor(workspace, recording, id));

  const std::vector<std::vector<TensorId>> parcels = Parcels();
  size_t largest = 0;
  for (const auto& parcel : parcels) largest = std::max(largest, BytesOf(parcel).size());
  for (size_t lane = 0; lane < std::min(kLanes, parcels.size()); ++lane) {
    Chain chain(schedule_, static_cast<int>(lane));
    std::byte* const landing = workspace.Scratch(largest);
    for (size_t i = lane; i < parcels.size() && landing != nullptr; i += kLanes) {
      const std::span<const std::byte> bytes = BytesOf(parcels[i]);
      chain.Upload(bytes, landing);
      for (const TensorId id : parcels[i])
        Unpack(chain, id, landing + (recording.Buffer(id).data() - bytes.data()));
      chain.Skip();
    }
  }
  schedule_.Seal();
}

std::span<std::byte> RecordingCopy::BytesOf(std::span<const TensorId> ids) const {
  return {recording_.Buffer(ids.front()).data(),
          std::to_address(recording_.Buffer(ids.back()).end())};
}

std::vector<std::vector<TensorId>> RecordingCopy::Parcels() const {
  std::vector<std::vector<TensorId>> parcels;
  for (TensorId id = 0; id < std::ssize(tables_); ++id) {
    if (tables_[id].values == nullptr) continue;
    if (parcels.empty() || BytesOf(std::array{parcels.back().front(), id}).size() > kParcelBytes)
      parcels.emplace_back();
    parcels.back().push_back(id);
  }
  return parcels;
}

// Only its first stage reads `buffer`.
void RecordingCopy::Unpack(Chain chain, TensorId id, const std::byte* buffer) {
  const Shape shape = ShapeOf(recording_.tensor(id));
  const Layout& layout = recording_.plan().buffers(id).layout();
  const auto along = [&](int axis) {
    const std::vector<int64_t> offsets =
        axis < std::ssize(shape) ? AxisOffsets(shape, layout, axis) : std::vector<int64_t>{0};
    return chain.Constant(std::vector<int>(offsets.begin(), offsets.end()));
  };
  Rearrange(chain, reinterpret_cast<const float*>(buffer), {along(0), along(1), along(2), along(3)},
            tables_[id]);
  fingerprints_[id] = FingerprintOf(chain, reinterpret_cast<const uint32_t*>(buffer),
                                    static_cast<int>(layout.capacity()));
}

absl::StatusOr<std::map<TensorId, Scan>> RecordingCopy::Refresh() const {
  RETURN_IF_ERROR(schedule_.Run());
  std::map<TensorId, Scan> scans;
  for (const auto& [id, hash] : fingerprints_) scans[id] = {hash->sum, hash->non_finite == 0};
  return scans;
}

}  // namespace zooparity::gpu_audit
