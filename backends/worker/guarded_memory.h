#ifndef ZOOPARITY_BACKENDS_WORKER_GUARDED_MEMORY_H_
#define ZOOPARITY_BACKENDS_WORKER_GUARDED_MEMORY_H_

#include <array>
#include <cstddef>
#include <span>

#include "absl/status/statusor.h"
#include "backends/backend.h"
#include "core/recording/recording.h"

namespace zooparity {

// A buffer on a device with the guard zones round it.
struct GuardedBuffer {
  // With it, nothing unwritten can pass.
  Patch Poison() const;
  // `overrun` is on the device.
  std::array<Patch, 2> Zones(Overrun* overrun) const;

  std::byte* data = nullptr;
  size_t bytes = 0;
  // The zone before it always has kGuardBytes.
  size_t bytes_behind = 0;
};

// Device memory for one buffer at a time.
class GuardedMemory {
 public:
  // For buffers of any size up to `bytes`.
  static absl::StatusOr<GuardedMemory> Allocate(Device& device, size_t bytes);
  // Of one buffer of a recording, which has room for the zones.
  static std::span<std::byte> WithZones(std::span<std::byte> buffer,
                                        const Device::Padding& padding);

  GuardedMemory(Device::Memory memory, size_t bytes, Device::Padding padding);

  // As near the end as it may be, since that is where a strict device has its trap.
  GuardedBuffer Place(size_t bytes) const;

 private:
  Device::Memory memory_;
  size_t bytes_;
  Device::Padding padding_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_GUARDED_MEMORY_H_
