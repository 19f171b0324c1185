#include "backends/worker/host_device.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "backends/recording/fingerprint.h"

namespace zooparity {

absl::StatusOr<Device::Memory> HostDevice::Allocate(size_t bytes) {
  constexpr size_t kPage = 4096;
  void* memory = nullptr;
  if (posix_memalign(&memory, kPage, bytes) != 0) {
    return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
  }
  return Memory(static_cast<std::byte*>(memory), std::free);
}

absl::StatusOr<Device::Memory> HostDevice::Expose(std::span<std::byte> host) {
  return Memory(host.data(), [](std::byte* /*borrowed*/) {});
}

absl::Status HostDevice::Copy(const std::byte* from, std::byte* to, size_t bytes) {
  if (from != to) std::memcpy(to, from, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::Fill(std::byte* memory, size_t bytes, uint8_t value) {
  std::memset(memory, value, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) {
  *sum += Fingerprint(memory, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::Signal(uint64_t* address, uint64_t value) {
  std::atomic_ref(*address).store(value);
  return absl::OkStatus();
}

std::string ProcessorName() {
  std::ifstream cpuinfo("/proc/cpuinfo");
  for (std::string line; std::getline(cpuinfo, line);) {
    if (line.starts_with("model name")) {
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "unknown";
}

}  // namespace zooparity
