#ifndef ZOOPARITY_CORE_RECORDING_FINGERPRINT_H_
#define ZOOPARITY_CORE_RECORDING_FINGERPRINT_H_

#include <cstddef>
#include <cstdint>

#include "core/base/portable.h"

// A buffer's fingerprint is the sum, modulo 2^64, of one term for each 32-bit word. A sum can be
// taken in any order, so a GPU and any number of threads arrive at the same value.

namespace zooparity {

// All these bits are set in a float that is not finite.
inline constexpr uint32_t kFloatExponent = 0x7f800000;

// The constants of a fingerprint's terms.
inline constexpr uint32_t kMaskStep = 0x9e3779b1U, kFactorBits = 0x80000001U;
inline constexpr int kFactorShift = 15;

// One-to-one in `word`, so changing a single word always changes the fingerprint. Each place has
// its own mask and factor, so exchanging words does too. Every vector unit has this multiplication.
ZOOPARITY_HOST_DEVICE inline uint64_t FingerprintTerm(uint32_t index, uint32_t word) {
  const uint32_t mask = (index + 1) * kMaskStep;
  return uint64_t{word ^ mask} * ((mask ^ (mask >> kFactorShift)) | kFactorBits);
}

// A last word is filled up with zeros. Uses all threads, unless called from a parallel region.
uint64_t Fingerprint(const std::byte* memory, size_t bytes);

// The same, and what one more look at each word shows for next to nothing.
struct Scan {
  uint64_t fingerprint = 0;
  bool are_finite_floats = true;
};

// Only from the word at byte `start` on. The fingerprints of a buffer's parts add up to its own.
Scan ScanOf(const std::byte* memory, size_t bytes, size_t start = 0);

bool IsFilledWith(const std::byte* memory, size_t bytes, uint8_t value);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_FINGERPRINT_H_
