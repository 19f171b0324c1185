#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_WORKSPACE_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_WORKSPACE_H_

#include <functional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "judge/executors/gpu/gpu.h"

namespace zooparity::gpu_audit {

// Hands out pieces of a few large allocations.
class Arena {
 public:
  using Allocate = std::function<absl::StatusOr<Gpu::Memory>(size_t bytes)>;

  Arena(Allocate allocate, size_t slab_bytes)
      : allocate_(std::move(allocate)), slab_bytes_(slab_bytes) {}

  absl::StatusOr<std::byte*> Take(size_t bytes);
  // The same memory is handed out again.
  void Rewind() { slab_ = used_ = taken_ = 0; }
  // Rewinds it, and has it use one slab that is as large as its need has been, up to a limit.
  // So more work of the same kind allocates nothing, and slabs of odd sizes do not pile up.
  void Consolidate(size_t most_bytes);
  // Since it was rewound.
  size_t taken() const { return taken_; }
  size_t allocated() const;

 private:
  struct Slab {
    Gpu::Memory memory;
    size_t bytes;
  };

  Allocate allocate_;
  size_t slab_bytes_;
  std::vector<Slab> slabs_;
  size_t slab_ = 0, used_ = 0, taken_ = 0;
  size_t most_taken_ = 0, first_slab_bytes_ = 0;
};

// The GPU's memory for one run. After a failure it gives null, so that planning, which never reads
// an address, can go on to its end; status() then has the cause.
class Workspace {
 public:
  // `gpu` must outlive it.
  Workspace(Gpu& gpu, size_t most_bytes);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  Gpu& gpu() const { return gpu_; }
  const absl::Status& status() const { return status_; }
  void Fail(const absl::Status& cause) { status_.Update(cause); }

  std::byte* Keep(size_t bytes) { return TakeFrom(kept_, bytes); }
  std::byte* Scratch(size_t bytes) { return TakeFrom(scratch_, bytes); }
  void RewindScratch() { scratch_.Rewind(); }
  // Whether the scratch memory that was taken since then is enough for one schedule.
  bool IsScratchFull() const { return scratch_.taken() >= BytesAtOnce(); }
  // Memory on the host that kernels can write to.
  std::byte* Result(size_t bytes) { return TakeFrom(results_, bytes); }
  // Hands all its memory out again, and forgets a failure.
  void Clear();
  // As much as keeps a GPU busy, and leaves room beside it.
  size_t BytesAtOnce() const;
  // It is there after the GPU's next Finish. Equal bytes are kept once.
  const std::byte* Constant(std::span<const std::byte> bytes);

 private:
  std::byte* TakeFrom(Arena& arena, size_t bytes);
  absl::StatusOr<Gpu::Memory> Allocate(size_t bytes);

  Gpu& gpu_;
  const size_t most_bytes_;
  absl::Status status_;
  Arena kept_, scratch_, results_;
  std::unordered_map<std::string, const std::byte*> constants_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_WORKSPACE_H_
