#include "judge/executors/gpu/window_audit.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <span>
#include <utility>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

std::vector<TensorId> OperandsOf(const Operation& operation) {
  std::vector<TensorId> ids(operation.inputs().begin(), operation.inputs().end());
  ids.insert(ids.end(), operation.outputs().begin(), operation.outputs().end());
  return ids;
}

// The operations whose tables are in the workspace together.
class Batch {
 public:
  // Exactly one of `memory` and `uploads` is null.
  Batch(Workspace& workspace, const Manifest& manifest, const std::byte* memory,
        const Uploads* uploads)
      : workspace_(workspace),
        manifest_(manifest),
        memory_(memory),
        uploads_(uploads),
        unpacking_(workspace),
        tables_(manifest.program().tensors_size()) {}

  bool is_full() const { return bytes_ >= workspace_.BytesAtOnce(); }

  void Add(int index) {
    const std::vector<TensorId> ids = OperandsOf(manifest_.program().operations(index));
    if (!std::ranges::all_of(ids, std::bind_front(FitsTable, std::cref(manifest_)))) return;
    for (const TensorId id : ids) {
      if (tables_[id].flaws != nullptr) continue;
      Chain chain(unpacking_, 0);
      const std::byte* const buffer =
          uploads_ == nullptr ? memory_ + manifest_.plan().buffers(id).offset() : Upload(chain, id);
      tables_[id] = Unpack(chain, workspace_, manifest_, id, buffer);
      bytes_ += tables_[id].table.size() * sizeof(float);
    }
    attempts_.push_back({index});
  }

  absl::StatusOr<Passes> Run(bool in_full) {
    unpacking_.Seal();
    RETURN_IF_ERROR(unpacking_.Run());
    for (const auto& [id, hash] : fingerprints_) {
      if (hash->sum != uploads_->fingerprint_of(id)) return Passes();
    }
    const Recording* const on_host = uploads_ == nullptr ? nullptr : &uploads_->recording;
    return PassByAnyMethod(workspace_, {manifest_, tables_, in_full, on_host}, attempts_);
  }

 private:
  const std::byte* Upload(Chain& chain, TensorId id) {
    const std::span<const std::byte> bytes = uploads_->recording.Buffer(id);
    std::byte* const landing = workspace_.Scratch(bytes.size() + sizeof(uint32_t));
    chain.Upload(bytes, landing);
    fingerprints_[id] =
        FingerprintOf(chain, reinterpret_cast<const uint32_t*>(landing), std::ssize(bytes));
    return landing;
  }

  Workspace& workspace_;
  const Manifest& manifest_;
  const std::byte* memory_;
  const Uploads* uploads_;
  Schedule unpacking_;
  std::vector<Unpacked> tables_;
  std::map<TensorId, const Hash*> fingerprints_;
  std::vector<Attempt> attempts_;
  size_t bytes_ = 0;
};

absl::StatusOr<Passes> PassInBatches(Workspace& workspace, const Manifest& manifest,
                                     const std::byte* memory, const Uploads* uploads,
                                     std::span<const int> operations, bool in_full) {
  Passes passes;
  while (!operations.empty()) {
    workspace.Clear();
    Batch batch(workspace, manifest, memory, uploads);
    for (; !operations.empty() && !batch.is_full(); operations = operations.subspan(1))
      batch.Add(operations.front());
    absl::StatusOr<Passes> some = batch.Run(in_full);
    if (absl::IsResourceExhausted(some.status()) || absl::IsOutOfRange(some.status())) continue;
    RETURN_IF_ERROR(some.status());
    passes.merge(*some);
  }
  return passes;
}

}  // namespace

absl::StatusOr<Passes> PassInPlace(Workspace& workspace, const Manifest& manifest,
                                   const std::byte* memory) {
  std::vector<int> all(manifest.program().operations_size());
  std::iota(all.begin(), all.end(), 0);
  return PassInBatches(workspace, manifest, memory, nullptr, all, /*in_full=*/false);
}

absl::StatusOr<Passes> PassUploaded(Workspace& workspace, const Uploads& uploads, bool in_full) {
  return PassInBatches(workspace, uploads.recording.manifest(), nullptr, &uploads,
                       uploads.operations, in_full);
}

}  // namespace zooparity::gpu_audit
