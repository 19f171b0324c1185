#include "judge/executors/gpu/schedule.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {

Schedule::Schedule(Workspace& workspace) : workspace_(workspace) { workspace.RewindScratch(); }

// The constants are uploaded in one lane, and read in all.
void Schedule::Seal() { workspace_.Fail(workspace_.gpu().Finish()); }

absl::Status Schedule::Run() const {
  RETURN_IF_ERROR(workspace_.status());
  // All ones is a NaN, so a result that was not written cannot pass.
  for (const std::span<std::byte> result : results_) std::ranges::fill(result, std::byte{0xff});
  Gpu& gpu = workspace_.gpu();
  for (const auto& [place, stage] : stages_) {
    const int lane = place.second;
    for (const Upload& upload : stage.uploads)
      RETURN_IF_ERROR(gpu.Upload(lane, upload.from, upload.to));
    for (const auto& [start, batch] : stage.batches) {
      RETURN_IF_ERROR(gpu.Start(lane, {start, batch.kernels.data(), batch.threads.data(),
                                       static_cast<int>(batch.threads.size())}));
    }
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
  batch.threads.push_back(static_cast<int>(threads));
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
