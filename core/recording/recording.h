#ifndef ZOOPARITY_CORE_RECORDING_RECORDING_H_
#define ZOOPARITY_CORE_RECORDING_RECORDING_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/shared_memory.h"
#include "core/program/program.h"
#include "core/recording/tensor_view.h"

// A recording is a program and the buffers of its tensors, in memory or in a file. One that a
// worker writes begins with a page for the counter and with the trail, and its buffers lie between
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

// Makes room for a counter and a trail, and gives each tensor a buffer that holds it in its layout.
// Buffers share memory as far as `schedule` lets them.
Plan PlaceBuffers(const Program& program, const std::vector<Layout>& layouts,
                  const Schedule& schedule = {});

// Safe to read from many threads.
class Recording {
 public:
  static absl::StatusOr<Recording> Map(Manifest manifest, int fd, Mapping::Access access);

  // In this process's own memory, and zeroed.
  static absl::StatusOr<Recording> Create(Manifest manifest);

  // Other tensors in the same bytes.
  Recording At(Manifest manifest) const { return {std::move(manifest), mapping_}; }

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  const Manifest& manifest() const { return manifest_; }
  const Program& program() const { return manifest_.program(); }
  const Plan& plan() const { return manifest_.plan(); }
  const Tensor& tensor(TensorId id) const { return program().tensors(id); }

  std::optional<TensorId> Find(const TensorKey& key) const;
  // The tensor with the key and the shape of another side's. Sides that ran other operations may
  // have given one key to tensors of different shapes.
  std::optional<TensorId> Counterpart(const Tensor& other) const;
  std::span<std::byte> Buffer(TensorId id) const;
  TensorView View(TensorId id) const;
  // Its values as they would be without loss scaling.
  Values ReadUnscaled(TensorId id) const;

  // What a worker notes right after each operation. It consists of the three spans below, and
  // exists only if the plan has a trail.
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
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_RECORDING_H_
