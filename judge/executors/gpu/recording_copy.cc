#include "judge/executors/gpu/recording_copy.h"

#include <algorithm>
#include <array>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

// While one parcel travels, those before it are unpacked.
constexpr size_t kLanes = 3;
constexpr size_t kParcelBytes = size_t{48} << 20;

}  // namespace

RecordingCopy::RecordingCopy(Workspace& workspace, const Recording& recording)
    : recording_(recording), schedule_(workspace), tables_(recording.program().tensors_size()) {
  const std::vector<std::vector<TensorId>> parcels = Parcels();
  size_t largest = 0;
  for (const auto& parcel : parcels) largest = std::max(largest, BytesOf(parcel).size());
  for (size_t lane = 0; lane < std::min(kLanes, parcels.size()); ++lane) {
    Chain chain(schedule_, static_cast<int>(lane));
    std::byte* const landing = workspace.Scratch(largest + sizeof(uint32_t));
    for (size_t i = lane; i < parcels.size() && landing != nullptr; i += kLanes) {
      const std::span<const std::byte> bytes = BytesOf(parcels[i]);
      chain.Upload(bytes, landing);
      for (const TensorId id : parcels[i]) {
        const std::span<const std::byte> own = recording.Buffer(id);
        const std::byte* const buffer = landing + (own.data() - bytes.data());
        tables_[id] = Unpack(chain, workspace, recording.manifest(), id, buffer);
        fingerprints_[id] =
            FingerprintOf(chain, reinterpret_cast<const uint32_t*>(buffer), std::ssize(own));
      }
      // The next parcel lands only after those stages that read this one.
      chain.Skip();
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
    if (!FitsTable(recording_.manifest(), id)) continue;
    if (parcels.empty() || BytesOf(std::array{parcels.back().front(), id}).size() > kParcelBytes)
      parcels.emplace_back();
    parcels.back().push_back(id);
  }
  return parcels;
}

absl::StatusOr<std::map<TensorId, Scan>> RecordingCopy::Refresh() const {
  RETURN_IF_ERROR(schedule_.Run());
  std::map<TensorId, Scan> scans;
  for (const auto& [id, hash] : fingerprints_) scans[id] = {hash->sum, hash->non_finite == 0};
  return scans;
}

}  // namespace zooparity::gpu_audit
