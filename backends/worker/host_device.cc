#include "backends/worker/host_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "backends/recording/fingerprint.h"

namespace zooparity {
namespace {

// Calls visit(first, count) on all threads, which share out the bytes much as a kernel's will.
template <typename Visit>
void InChunks(size_t bytes, const Visit& visit) {
  constexpr size_t kChunk = size_t{1} << 17;
  if (bytes <= kChunk) return visit(0, bytes);
#pragma omp parallel for
  for (size_t first = 0; first < bytes; first += kChunk)
    visit(first, std::min(kChunk, bytes - first));
}

}  // namespace

Device::Padding HostDevice::padding() const {
  return strict_ ? Padding{.alignment = 16, .strict = true} : Padding{};
}

// Never from the heap: an overrun that passes the guard zone must stop its own operation, and not
// some later one.
absl::StatusOr<Device::Memory> HostDevice::Allocate(size_t bytes) {
  constexpr size_t kTrapBytes = size_t{1} << 24;
  const auto page = static_cast<size_t>(getpagesize());
  const size_t usable = (bytes + page - 1) / page * page, total = usable + kTrapBytes;
  void* const start = mmap(nullptr, total, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start != MAP_FAILED) {
    const Memory mapping(static_cast<std::byte*>(start),
                         [total](std::byte* first) { munmap(first, total); });
    if (mprotect(start, usable, PROT_READ | PROT_WRITE) == 0) {
      const size_t alignment = padding().alignment;
      return Memory(mapping, mapping.get() + (usable - bytes) / alignment * alignment);
    }
  }
  return absl::ResourceExhaustedError(absl::StrCat("cannot allocate ", bytes, " bytes"));
}

absl::StatusOr<Device::Memory> HostDevice::Mirror(std::span<std::byte> host) {
  return strict_ ? Allocate(host.size()) : Expose(host);
}

absl::StatusOr<Device::Memory> HostDevice::Expose(std::span<std::byte> host) {
  return Memory(host.data(), [](std::byte* /*borrowed*/) {});
}

absl::Status HostDevice::Copy(const std::byte* from, std::byte* to, size_t bytes) {
  if (from != to)
    InChunks(bytes,
             [&](size_t first, size_t count) { std::memcpy(to + first, from + first, count); });
  return absl::OkStatus();
}

absl::Status HostDevice::Fill(std::byte* memory, size_t bytes, uint8_t value) {
  InChunks(bytes, [&](size_t first, size_t count) { std::memset(memory + first, value, count); });
  return absl::OkStatus();
}

absl::Status HostDevice::AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) {
  *sum += Fingerprint(memory, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::AddMismatches(const std::byte* memory, size_t bytes, uint8_t value,
                                       uint64_t* sum) {
  if (!IsFilledWith(memory, bytes, value))
    *sum += bytes - std::count(memory, memory + bytes, std::byte{value});
  return absl::OkStatus();
}

absl::Status HostDevice::Signal(uint64_t* address, uint64_t value) {
  std::atomic_ref(*address).store(value);
  return absl::OkStatus();
}

absl::Status HostDevice::MarkTime() {
  marks_.push_back(std::chrono::steady_clock::now());
  return absl::OkStatus();
}

absl::StatusOr<std::vector<double>> HostDevice::TakeIntervals() {
  std::vector<double> intervals;
  for (size_t i = 1; i < marks_.size(); ++i)
    intervals.push_back(std::chrono::duration<double>(marks_[i] - marks_[i - 1]).count());
  marks_.clear();
  return intervals;
}

absl::Status HostDevice::Occupy(int groups, std::chrono::microseconds duration) {
  if (groups < 1)
    return absl::InternalError(absl::StrCat("launching Occupy with ", groups, " groups of work"));
  constexpr size_t kBytesPerGroup = size_t{32} << 10, kCacheLine = 64;
  // It takes this thread's core, and evicts what others had in the caches.
  std::vector<uint8_t> memory(groups * kBytesPerGroup);
  const auto end = std::chrono::steady_clock::now() + duration;
  while (std::chrono::steady_clock::now() < end) {
    for (size_t i = 0; i < memory.size(); i += kCacheLine) ++std::atomic_ref(memory[i]);
  }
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
