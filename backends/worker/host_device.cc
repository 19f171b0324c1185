#include "backends/worker/host_device.h"

#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/recording/fingerprint.h"

namespace zooparity {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 16;
// Of a fill that is larger, the first part has left the caches before anything uses it.
constexpr size_t kCachedBytes = size_t{64} << 20;

// An ordinary store first reads the line that it replaces.
void FillPastCaches(const Patch& patch) {
  std::byte *at = patch.memory, *const end = at + patch.bytes;
#ifdef __x86_64__
  const __m128i values = _mm_set1_epi8(static_cast<char>(patch.value));
  if (reinterpret_cast<uintptr_t>(at) % sizeof values == 0) {
    for (; at + sizeof values <= end; at += sizeof values)
      _mm_stream_si128(reinterpret_cast<__m128i*>(at), values);
    _mm_sfence();
  }
#endif
  std::memset(at, patch.value, end - at);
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
  if (from == to) return absl::OkStatus();
#pragma omp parallel for if (bytes > kChunkBytes)
  for (size_t first = 0; first < bytes; first += kChunkBytes)
    std::memcpy(to + first, from + first, std::min(kChunkBytes, bytes - first));
  return absl::OkStatus();
}

absl::Status HostDevice::FillAll(std::span<const Patch> patches) {
  std::vector<Patch> chunks;
  size_t total = 0;
  for (const Patch& patch : patches) {
    for (size_t first = 0; first < patch.bytes; first += kChunkBytes)
      chunks.push_back(
          {patch.memory + first, std::min(kChunkBytes, patch.bytes - first), patch.value});
    total += patch.bytes;
  }
  const bool fits_cache = total < kCachedBytes;
#pragma omp parallel for schedule(dynamic, 2) if (total > kChunkBytes)
  for (const Patch& chunk : chunks) {
    if (fits_cache) {
      std::memset(chunk.memory, chunk.value, chunk.bytes);
    } else {
      FillPastCaches(chunk);
    }
  }
  return absl::OkStatus();
}

absl::Status HostDevice::AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) {
  *sum += Fingerprint(memory, bytes);
  return absl::OkStatus();
}

absl::Status HostDevice::AddMismatches(std::span<const Patch> patches) {
  for (const auto& [memory, bytes, value, mismatches] : patches) {
    if (!IsFilledWith(memory, bytes, value))
      *mismatches += bytes - std::count(memory, memory + bytes, std::byte{value});
  }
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

}  // namespace zooparity
