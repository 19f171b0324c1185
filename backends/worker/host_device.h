#ifndef ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_
#define ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_

#include <string>

#include "backends/backend.h"

namespace zooparity {

// The device of a CPU backend. Kernels work on the recording itself, and are done when they return.
class HostDevice final : public Device {
 public:
  absl::StatusOr<Memory> Allocate(size_t bytes) override;
  absl::StatusOr<Memory> Mirror(std::span<std::byte> host) override { return Expose(host); }
  absl::StatusOr<Memory> Expose(std::span<std::byte> host) override;
  absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) override;
  absl::Status Fill(std::byte* memory, size_t bytes, uint8_t value) override;
  absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) override;
  absl::Status Signal(uint64_t* address, uint64_t value) override;
  absl::Status Finish() override { return absl::OkStatus(); }
};

// As the kernel names it, such as "AMD EPYC 9655".
std::string ProcessorName();

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_
