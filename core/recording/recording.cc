#include "core/recording/recording.h"

#include <atomic>
#include <utility>

#include "core/base/status_macros.h"
#include "core/recording/schedule.h"

namespace zooparity {
namespace {

// What cudaMalloc gives; enough for any vector instruction too.
constexpr int64_t kAlignment = 256;

int64_t Aligned(int64_t offset) { return (offset + kAlignment - 1) / kAlignment * kAlignment; }

size_t TrailBytes(const Program& program) {
  return program.tensors_size() * (sizeof(uint64_t) + sizeof(Overrun)) +
         program.operations_size() * sizeof(Overrun);
}

std::atomic_ref<uint64_t> CounterIn(std::span<std::byte> page) {
  return std::atomic_ref(*reinterpret_cast<uint64_t*>(page.data()));
}

}  // namespace

absl::StatusOr<Counter> Counter::Map(int fd) {
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(fd, kPageBytes, Mapping::Access::kReadWrite));
  return Counter(std::move(mapping));
}

std::optional<int> Counter::Load() const {
  const uint64_t word = CounterIn(page()).load();
  return word == 0 ? std::nullopt : std::optional(static_cast<int>(word - 1));
}

void Counter::Store(std::optional<int> operation) const {
  CounterIn(page()).store(Encode(operation));
}

Plan PlaceBuffers(const Program& program, const std::vector<Layout>& layouts,
                  const Schedule& schedule) {
  std::vector<int64_t> sizes(program.tensors_size());
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    sizes[id] =
        Aligned(layouts[id].capacity() * SizeOf(program.tensors(id).type()) + 2 * kGuardBytes);
  }
  const Slots slots = AssignSlots(program, schedule, sizes);
  const int64_t first = Aligned(static_cast<int64_t>(Counter::kPageBytes + TrailBytes(program)));
  Plan plan;
  plan.set_has_trail(true);
  plan.set_bytes(first + slots.bytes);
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    Plan::Buffer& buffer = *plan.add_buffers();
    buffer.set_offset(first + slots.offsets[id] + kGuardBytes);
    *buffer.mutable_layout() = layouts[id];
  }
  for (const auto& [id, segment] : schedule.last_segments())
    plan.mutable_buffers(id)->set_released_at(schedule.segment_ends(segment));
  return plan;
}

absl::StatusOr<Recording> Recording::Map(Manifest manifest, int fd, Mapping::Access access) {
  if (manifest.program().format_version() != kProgramFormatVersion) {
    return absl::FailedPreconditionError(
        "the program's format is not that of this process: the installation mixes two releases");
  }
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(fd, manifest.plan().bytes(), access));
  return Recording(std::move(manifest), std::move(mapping));
}

absl::StatusOr<Recording> Recording::Create(Manifest manifest) {
  ASSIGN_OR_RETURN(const Descriptor memory,
                   CreateSharedMemory("zooparity-excerpt", manifest.plan().bytes()));
  return Map(std::move(manifest), memory.get(), Mapping::Access::kReadWrite);
}

Recording::Recording(Manifest manifest, Mapping mapping)
    : manifest_(std::move(manifest)), mapping_(std::move(mapping)) {
  for (TensorId id = 0; id < program().tensors_size(); ++id) ids_.emplace(KeyOf(tensor(id)), id);
}

std::optional<TensorId> Recording::Find(const TensorKey& key) const {
  const auto found = ids_.find(key);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<TensorId> Recording::Counterpart(const Tensor& other) const {
  const std::optional<TensorId> match = Find(KeyOf(other));
  return match && ShapeOf(tensor(*match)) == ShapeOf(other) ? match : std::nullopt;
}

std::span<std::byte> Recording::Buffer(TensorId id) const {
  const Plan::Buffer& buffer = plan().buffers(id);
  return mapping_.bytes().subspan(buffer.offset(),
                                  buffer.layout().capacity() * SizeOf(tensor(id).type()));
}

TensorView Recording::View(TensorId id) const {
  return {tensor(id).type(), ShapeOf(tensor(id)), plan().buffers(id).layout(), Buffer(id).data()};
}

Values Recording::ReadUnscaled(TensorId id) const {
  Values values = View(id).Read();
  if (tensor(id).has_scale()) {
    for (double& value : values) value /= tensor(id).scale();
  }
  return values;
}

std::span<std::byte> Recording::trail() const {
  return bytes().subspan(Counter::kPageBytes, TrailBytes(program()));
}

std::span<uint64_t> Recording::fingerprints() const {
  return {reinterpret_cast<uint64_t*>(trail().data()),
          static_cast<size_t>(program().tensors_size())};
}

std::span<Overrun> Recording::output_overruns() const {
  return {reinterpret_cast<Overrun*>(std::to_address(fingerprints().end())), fingerprints().size()};
}

std::span<Overrun> Recording::workspace_overruns() const {
  return {std::to_address(output_overruns().end()),
          static_cast<size_t>(program().operations_size())};
}

}  // namespace zooparity
