#include "backends/worker/guarded_memory.h"

#include <cstdint>
#include <utility>

#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// All ones is a NaN in every floating-point format.
constexpr uint8_t kPoison = 0xff;
// As a float it is -3e-16, so even a stray += changes it. A NaN or a large number would swallow
// that.
constexpr uint8_t kGuard = 0xa5;

size_t BytesWithZones(const Device::Padding& padding, size_t bytes) {
  // What malloc aligns to, and so the least that a library can expect.
  constexpr size_t kGranule = 16;
  return kGuardBytes + (bytes + kGranule - 1) / kGranule * kGranule +
         (padding.strict ? 0 : kGuardBytes);
}

}  // namespace

Patch GuardedBuffer::Poison() const { return {data, bytes, kPoison}; }

std::array<Patch, 2> GuardedBuffer::Zones(Overrun* overrun) const {
  return {{{data - kGuardBytes, kGuardBytes, kGuard, &overrun->before},
           {data + bytes, bytes_behind, kGuard, &overrun->behind}}};
}

absl::StatusOr<GuardedMemory> GuardedMemory::Allocate(Device& device, size_t bytes) {
  const Device::Padding padding = device.padding();
  const size_t total = BytesWithZones(
      padding, (bytes + padding.alignment - 1) / padding.alignment * padding.alignment);
  ASSIGN_OR_RETURN(Device::Memory memory, device.Allocate(total));
  return GuardedMemory(std::move(memory), total, padding);
}

std::span<std::byte> GuardedMemory::WithZones(std::span<std::byte> buffer,
                                              const Device::Padding& padding) {
  return {buffer.data() - kGuardBytes, BytesWithZones(padding, buffer.size())};
}

GuardedMemory::GuardedMemory(Device::Memory memory, size_t bytes, Device::Padding padding)
    : memory_(std::move(memory)), bytes_(bytes), padding_(padding) {}

GuardedBuffer GuardedMemory::Place(size_t bytes) const {
  const size_t spare = bytes_ - BytesWithZones(padding_, bytes);
  const size_t offset = kGuardBytes + spare / padding_.alignment * padding_.alignment;
  return {memory_.get() + offset, bytes, bytes_ - offset - bytes};
}

}  // namespace zooparity
