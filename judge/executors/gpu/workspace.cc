#include "judge/executors/gpu/workspace.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

// A line of a GPU's cache.
constexpr size_t kAlignment = 128;
constexpr size_t kResultSlabBytes = size_t{1} << 20;

// Large slabs need few allocations, but would waste much of a small allowance.
size_t SlabBytes(size_t most_bytes) {
  return std::clamp(most_bytes / 16, size_t{8} << 20, size_t{128} << 20);
}

}  // namespace

absl::StatusOr<std::byte*> Arena::Take(size_t bytes) {
  bytes = (bytes + kAlignment - 1) / kAlignment * kAlignment;
  most_taken_ = std::max(most_taken_, taken_ += bytes);
  for (; slab_ < slabs_.size() && used_ + bytes > slabs_[slab_].bytes; ++slab_) used_ = 0;
  if (slab_ == slabs_.size()) {
    // A whole number of such pieces, since the next are likely to be as large.
    const size_t pieces = std::max<size_t>(slab_bytes_ / std::max(bytes, kAlignment), 1),
                 size = std::max(bytes * pieces, slabs_.empty() ? first_slab_bytes_ : 0);
    ASSIGN_OR_RETURN(Gpu::Memory memory, allocate_(std::max(size, kAlignment)));
    slabs_.push_back({std::move(memory), size});
  }
  return slabs_[slab_].memory.get() + std::exchange(used_, used_ + bytes);
}

void Arena::Consolidate(size_t most_bytes) {
  Rewind();
  const bool keeps_first = !slabs_.empty() && slabs_[0].bytes <= most_bytes &&
                           slabs_[0].bytes >= std::min(most_taken_, most_bytes);
  slabs_.resize(keeps_first ? 1 : 0);
  first_slab_bytes_ = std::min(most_taken_ + most_taken_ / 8, most_bytes);
}

size_t Arena::allocated() const {
  size_t bytes = 0;
  for (const Slab& slab : slabs_) bytes += slab.bytes;
  return bytes;
}

Workspace::Workspace(Gpu& gpu, size_t most_bytes)
    : gpu_(gpu),
      most_bytes_(most_bytes),
      kept_(std::bind_front(&Workspace::Allocate, this), SlabBytes(most_bytes)),
      scratch_(std::bind_front(&Workspace::Allocate, this), SlabBytes(most_bytes)),
      results_(std::bind_front(&Gpu::AllocateOnHost, &gpu), kResultSlabBytes) {}

size_t Workspace::BytesAtOnce() const {
  return std::clamp(most_bytes_ / 8, size_t{1} << 20, size_t{512} << 20);
}

void Workspace::Clear() {
  for (Arena* arena : {&kept_, &scratch_}) arena->Consolidate(status_.ok() ? 2 * BytesAtOnce() : 0);
  results_.Rewind();
  constants_.clear();
  status_ = absl::OkStatus();
}

absl::StatusOr<Gpu::Memory> Workspace::Allocate(size_t bytes) {
  if (kept_.allocated() + scratch_.allocated() + bytes <= most_bytes_) return gpu_.Allocate(bytes);
  return absl::ResourceExhaustedError(absl::StrCat(
      "the run needs more than the ", most_bytes_ >> 20, " MiB of its memory that are to spare"));
}

std::byte* Workspace::TakeFrom(Arena& arena, size_t bytes) {
  if (!status_.ok()) return nullptr;
  const absl::StatusOr<std::byte*> piece = arena.Take(bytes);
  Fail(piece.status());
  return piece.value_or(nullptr);
}

const std::byte* Workspace::Constant(std::span<const std::byte> bytes) {
  const auto [entry, is_new] =
      constants_.try_emplace({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  if (std::byte* const copy = is_new ? Keep(bytes.size()) : nullptr) {
    Fail(gpu_.Upload(0, std::as_bytes(std::span(entry->first)), copy));
    entry->second = copy;
  }
  return entry->second;
}

}  // namespace zooparity::gpu_audit
