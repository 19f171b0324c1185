#ifndef ZOOPARITY_JUDGE_BOUNDS_ELEMENTS_H_
#define ZOOPARITY_JUDGE_BOUNDS_ELEMENTS_H_

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/recording/fingerprint.h"
#include "judge/bounds/bounds.h"

// What is asked of single elements, on the host and on a GPU alike.

namespace zooparity::audit {

// Selections are exact, but for a subnormal that is flushed to zero.
ZOOPARITY_HOST_DEVICE inline BoundedValue ReluValue(double x, const Rounding& rounding) {
  return {Larger(x, 0), rounding.tiny};
}

ZOOPARITY_HOST_DEVICE inline BoundedValue ReluGradient(double y, double dy, double recorded,
                                                       const Rounding& rounding) {
  // A subnormal y may have been read as zero.
  const double threshold = recorded == 0 ? rounding.tiny : 0;
  return {y > threshold ? dy : 0, rounding.tiny};
}

// One of the `terms` of a weighted sum.
struct WeightedTerm {
  // A term is rounded in its coefficient, in its product, and in each addition that follows. A
  // coefficient too small for the format may become zero; so may an input or the product.
  WeightedTerm(double coefficient, double terms, const Rounding& rounding)
      : coefficient(coefficient),
        unit(std::abs(coefficient) < rounding.tiny ? 1 : (terms + 1) * rounding.unit),
        underflow(rounding.tiny * (1 + std::abs(coefficient))) {}

  ZOOPARITY_HOST_DEVICE BoundedValue Of(double x) const {
    return {coefficient * x, unit * std::abs(coefficient * x) + underflow};
  }

  double coefficient;
  double unit;
  double underflow;
};

ZOOPARITY_HOST_DEVICE inline BoundedValue AverageValue(double sum, double magnitudes,
                                                       double divisor, const Rounding& rounding) {
  return {sum / divisor, (divisor + 1) * (rounding.unit * magnitudes / divisor + rounding.tiny)};
}

// What one window adds to the gradient of a pixel.
ZOOPARITY_HOST_DEVICE inline BoundedValue PooledGradient(double share, double roundings,
                                                         const Rounding& rounding) {
  return {share, roundings * rounding.unit * std::abs(share) + rounding.tiny};
}

// A kernel may fold the mean into the shift, so the terms are x and the mean, not their difference.
ZOOPARITY_HOST_DEVICE inline BoundedValue NormalizedValue(double x, double mean, double scale,
                                                          double shift, const Rounding& rounding) {
  const double magnitude = std::abs(x) + std::abs(mean);
  return {scale * (x - mean) + shift,
          rounding.unit * (std::abs(scale) * magnitude + std::abs(shift)) +
              rounding.tiny * (1 + std::abs(scale) + magnitude)};
}

// What a batch norm's dx takes from its channel.
struct NormalizedChannel {
  double mean;
  // Of the deviation.
  double inverse;
  // Gamma and the mean of dgamma, each times `inverse`; and the mean of dbeta.
  double scale, slope, offset;

  ZOOPARITY_HOST_DEVICE BoundedValue Gradient(double x, double dy, const Rounding& rounding) const {
    const double magnitude = std::abs(x) + std::abs(mean);
    const double terms = std::abs(dy) + std::abs(offset) + magnitude * std::abs(slope);
    return {scale * (dy - offset - (x - mean) * slope),
            rounding.unit * std::abs(scale) * terms +
                rounding.tiny * (1 + std::abs(scale)) * (1 + magnitude * (1 + inverse))};
  }
};

// From the sum of `count` terms dy (x - mean).
ZOOPARITY_HOST_DEVICE inline BoundedValue GammaGradient(BoundedValue sum, double inverse,
                                                        double count, const Rounding& rounding) {
  return {sum.exact * inverse, sum.bound * inverse + count * rounding.tiny};
}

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
