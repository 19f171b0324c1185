#ifndef ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_
#define ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_

#include <vector>

#include "backends/backend.h"

namespace zooparity {

// The device of a CPU backend. Kernels are done when they return. They work on the recording itself
// or, if it is strict, on copies that each end at unmapped pages.
class HostDevice final : public Device {
 public:
  explicit HostDevice(bool strict) : strict_(strict) {}

  Padding padding() const override;
  absl::StatusOr<Memory> Allocate(size_t bytes) override;
  absl::StatusOr<Memory> Mirror(std::span<std::byte> host) override;
  absl::StatusOr<Memory> Expose(std::span<std::byte> host) override;
  absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) override;
  absl::Status FillAll(std::span<const Patch> patches) override;
  absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) override;
  absl::Status AddMismatches(std::span<const Patch> patches) override;
  absl::Status Signal(uint64_t* address, uint64_t value) override;
  absl::Status MarkTime() override;
  absl::Status Finish() override { return absl::OkStatus(); }
  absl::StatusOr<std::vector<double>> TakeIntervals() override;
  absl::Status Occupy(int groups, std::chrono::microseconds duration) override;

 private:
  const bool strict_;
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_HOST_DEVICE_H_
