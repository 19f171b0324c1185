#ifndef ZOOPARITY_CORE_RECORDING_RECORDING_H_
#define ZOOPARITY_CORE_RECORDING_RECORDING_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/shared_memory.h"
#include "core/program/program.h"
#include "core/recording/tensor_view.h"

// A recording's bytes: a page that holds the counter, the trail, and the buffers between their
// guard zones.

namespace zooparity {

// Which operation the worker is preparing or running. It is all that the server reads of a
// recording, and it places a crash or a hang.
class Counter {
 public:
  static constexpr size_t kPageBytes = 4096;

  static absl::StatusOr<Counter> Map(int fd);

  // What the page's first word holds during `operation`, or outside any.
  static uint64_t Encode(std::optional<int> operation) { return operation ? *operation + 1 : 0; }

  std::optional<int> Load() const;
  void Store(std::optional<int> operation) const;
  std::span<std::byte> page() const { return mapping_.bytes(); }

 private:
  explicit Counter(Mapping mapping) : mapping_(std::move(mapping)) {}

  Mapping mapping_;
};

// The length of the zone on each side of a buffer that no kernel may write to.
inline constexpr int64_t kGuardBytes = 4096;

// How many bytes of a buffer's guard zones its operation changed.
struct Overrun {
  uint64_t before;
  uint64_t behind;
};

// Gives each tensor of `program` a buffer that holds it in its layout.
Plan PlaceBuffers(const Program& program, const std::vector<Layout>& layouts);

// A program and its buffers. Safe to read from many threads.
class Recording {
 public:
  static absl::StatusOr<Recording> Map(Manifest manifest, int fd, Mapping::Access access);

  // In this process's own memory, and zeroed.
  static absl::StatusOr<Recording> Create(Manifest manifest);

  // Another step of the same trace.
  Recording At(Manifest manifest) const { return {std::move(manifest), mapping_}; }

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  const Manifest& manifest() const { return manifest_; }
  const Program& program() const { return manifest_.program(); }
  const Plan& plan() const { return manifest_.plan(); }
  const Tensor& tensor(TensorId id) const { return program().tensors(id); }

  std::optional<TensorId> Find(const TensorKey& key) const;
  // Of another side's tensor. Sides that ran other operations may have given one name to tensors of
  // different shapes.
  std::optional<TensorId> Counterpart(const Tensor& other) const;
  std::span<std::byte> Buffer(TensorId id) const;
  TensorView View(TensorId id) const;
  // Its values as they would be without loss scaling.
  Values ReadUnscaled(TensorId id) const;
  // What the worker notes right after each operation. It is made of the three below.
  std::span<std::byte> trail() const;
  // By tensor.
  std::span<uint64_t> fingerprints() const;
  std::span<Overrun> output_overruns() const;
  // By operation, for all its workspaces together.
  std::span<Overrun> workspace_overruns() const;

 private:
  Recording(Manifest manifest, Mapping mapping);

  Manifest manifest_;
  Mapping mapping_;
  std::map<TensorKey, TensorId> ids_;
  // A trace has none of its own, so the judge fills this in. Copies share it.
  std::shared_ptr<std::vector<uint64_t>> trail_of_trace_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_RECORDING_H_
