#include "judge/executors/gpu/schedule.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {

Schedule::Schedule(Workspace& workspace) : workspace_(workspace) { workspace.RewindScratch(); }

// All kernels travel in one upload, since each upload costs as much as a launch.
void Schedule::Seal() {
  constexpr size_t kAlignment = 16;
  std::vector<std::byte> all;
  std::vector<size_t> positions;
  for (auto& [place, stage] : stages_) {
    for (auto& [start, batch] : stage.batches) {
      for (const auto bytes :
           {std::as_bytes(std::span(batch.kernels)), std::as_bytes(std::span(batch.extents))}) {
        all.resize((all.size() + kAlignment - 1) / kAlignment * kAlignment);
        positions.push_back(all.size());
        all.insert(all.end(), bytes.begin(), bytes.end());
      }
    }
  }
  const std::byte* const uploaded = workspace_.Constant(all);
  workspace_.Fail(workspace_.gpu().Finish());
  if (!workspace_.status().ok()) return;
  auto position = positions.begin();
  for (auto& [place, stage] : stages_) {
    for (auto& [start, batch] : stage.batches) {
      batch.launch = {start, uploaded + position[0],
                      reinterpret_cast<const Launch::Extent*>(uploaded + position[1]),
                      static_cast<int>(batch.extents.size()), batch.launch.blocks};
      position += 2;
    }
  }
}

absl::Status Schedule::Run() const {
  RETURN_IF_ERROR(workspace_.status());
  // All ones is a NaN, so a result that was not written cannot pass.
  for (const std::span<std::byte> result : results_) std::ranges::fill(result, std::byte{0xff});
  Gpu& gpu = workspace_.gpu();
  for (const auto& [place, stage] : stages_) {
    const int lane = place.second;
    for (const Upload& upload : stage.uploads)
      RETURN_IF_ERROR(gpu.Upload(lane, upload.from, upload.to));
    for (const auto& [start, batch] : stage.batches) RETURN_IF_ERROR(gpu.Start(lane, batch.launch));
  }
  return gpu.Finish();
}

void Chain::Add(decltype(Launch::start) start, std::span<const std::byte> kernel, int64_t threads) {
  const size_t stage = stage_++;
  if (threads > kMostElements)
    schedule_->workspace_.Fail(absl::OutOfRangeError("an operation is too large for it"));
  if (threads <= 0 || threads > kMostElements) return;
  Schedule::Batch& batch = schedule_->stages_[{stage, lane_}].batches[start];
  batch.kernels.insert(batch.kernels.end(), kernel.begin(), kernel.end());
  batch.extents.push_back({batch.launch.blocks, static_cast<int>(threads)});
  batch.launch.blocks += static_cast<int>((threads - 1) / Launch::kThreadsPerBlock + 1);
}

void Chain::Upload(std::span<const std::byte> from, std::byte* to) {
  schedule_->stages_[{stage_++, lane_}].uploads.push_back({from, to});
}

int64_t Chain::BytesAtOnce() const {
  return static_cast<int64_t>(schedule_->workspace_.BytesAtOnce());
}

void* Chain::ScratchBytes(size_t bytes) { return schedule_->workspace_.Scratch(bytes); }

void* Chain::ResultBytes(size_t bytes) {
  std::byte* const result = schedule_->workspace_.Result(bytes);
  if (result != nullptr) schedule_->results_.emplace_back(result, bytes);
  return result;
}

const void* Chain::ConstantBytes(std::span<const std::byte> bytes) {
  return schedule_->workspace_.Constant(bytes);
}

}  // namespace zooparity::gpu_audit
