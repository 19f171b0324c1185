#ifndef ZOOPARITY_JUDGE_BOUNDS_ELEMENTS_H_
#define ZOOPARITY_JUDGE_BOUNDS_ELEMENTS_H_

#include <bit>
#include <cstdint>

#include "core/base/portable.h"
#include "core/recording/fingerprint.h"

// What is asked of single elements, on the host and on a GPU alike.

namespace zooparity::audit {

// The steps of a format from one value to another. Both zeros are in one place.
template <typename Float, typename Bits>
ZOOPARITY_HOST_DEVICE Bits UlpDistance(double a, double b) {
  const auto rank = [](double value) -> Bits {
    constexpr Bits kSign = Bits{1} << (8 * sizeof(Bits) - 1);
    const auto bits = std::bit_cast<Bits>(static_cast<Float>(value));
    const Bits negative = Bits{0} - (bits >> (8 * sizeof(Bits) - 1));
    // Without a branch, since signs come at random: the magnitude, negated where the sign is set.
    return kSign + (((bits & ~kSign) ^ negative) - negative);
  };
  const Bits first = rank(a), second = rank(b);
  return first > second ? first - second : second - first;
}

// A digest of a tensor's values, whatever their layout and type, is the sum of these. `index`
// counts in channels-last order.
ZOOPARITY_HOST_DEVICE inline uint64_t DigestTerm(uint32_t index, double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  return FingerprintTerm(index, static_cast<uint32_t>(bits >> 32)) +
         (FingerprintTerm(index, static_cast<uint32_t>(bits)) << 1);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_ELEMENTS_H_
