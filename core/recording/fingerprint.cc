#include "core/recording/fingerprint.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "core/base/vectorized.h"

namespace zooparity {
namespace {

constexpr size_t kWordsPerChunk = size_t{1} << 13;

Scan ScanChunk(const uint32_t* words, size_t begin, size_t end) {
  Scan scan;
  Vectorized([&scan, words, begin, end] {
    uint64_t sum = 0;
    uint32_t largest = 0;
    // In 32 bits, which are all that a term takes of it.
    auto index = static_cast<uint32_t>(begin);
    for (const uint32_t word : std::span(words + begin, words + end)) {
      sum += FingerprintTerm(index++, word);
      largest = std::max(largest, word & kFloatExponent);
    }
    scan = {sum, largest < kFloatExponent};
  });
  return scan;
}

}  // namespace

Scan ScanOf(const std::byte* memory, size_t bytes, size_t start) {
  const auto* const words = reinterpret_cast<const uint32_t*>(memory);
  const size_t count = bytes / sizeof(uint32_t);
  uint64_t sum = 0;
  bool are_finite = true;
#pragma omp parallel for reduction(+ : sum) reduction(&& : are_finite) if (count > kWordsPerChunk)
  for (size_t begin = start / sizeof(uint32_t); begin < count; begin += kWordsPerChunk) {
    const Scan chunk = ScanChunk(words, begin, std::min(begin + kWordsPerChunk, count));
    sum += chunk.fingerprint;
    are_finite = are_finite && chunk.are_finite_floats;
  }
  if (uint32_t tail = 0; bytes > count * sizeof tail) {
    std::memcpy(&tail, words + count, bytes % sizeof tail);
    sum += FingerprintTerm(static_cast<uint32_t>(count), tail);
  }
  return {sum, are_finite};
}

bool IsFilledWith(const std::byte* memory, size_t bytes, uint8_t value) {
  // Each byte is then the same as the next.
  return bytes == 0 ||
         (memory[0] == std::byte{value} && std::memcmp(memory, memory + 1, bytes - 1) == 0);
}

uint64_t Fingerprint(const std::byte* memory, size_t bytes) {
  return ScanOf(memory, bytes).fingerprint;
}

}  // namespace zooparity
