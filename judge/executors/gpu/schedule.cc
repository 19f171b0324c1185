#include "judge/executors/gpu/schedule.h"

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

constexpr size_t kResultSlabBytes = size_t{1} << 18;

}  // namespace

Schedule::Schedule(Workspace& workspace)
    : workspace_(workspace),
      results_(std::bind_front(&Gpu::AllocateOnHost, &workspace.gpu()), kResultSlabBytes) {
  workspace.RewindScratch();
}

void Schedule::Seal() {
  for (auto& [place, stage] : stages_) {
    for (auto& [start, batch] : stage.batches) {
      const std::byte* const extents = workspace_.Constant(std::as_bytes(std::span(batch.extents)));
      batch.launch = {start, workspace_.Constant(batch.kernels),
                      reinterpret_cast<const Launch::Extent*>(extents),
                      static_cast<int>(batch.extents.size()), batch.launch.blocks};
    }
  }
  workspace_.Fail(workspace_.gpu().Finish());
}

absl::Status Schedule::Run() const {
  // All ones is a NaN, so a result that was not written cannot pass.
  results_.Fill(std::byte{0xff});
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

void* Chain::ScratchBytes(size_t bytes) { return schedule_->workspace_.Scratch(bytes); }

void* Chain::ResultBytes(size_t bytes) {
  return schedule_->workspace_.TakeFrom(schedule_->results_, bytes);
}

const void* Chain::ConstantBytes(std::span<const std::byte> bytes) {
  return schedule_->workspace_.Constant(bytes);
}

}  // namespace zooparity::gpu_audit
