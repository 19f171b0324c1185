#ifndef ZOOPARITY_JUDGE_RULES_REGION_FORMAT_H_
#define ZOOPARITY_JUDGE_RULES_REGION_FORMAT_H_

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/program/formats.h"
#include "judge/bounds/bounds.h"

namespace zooparity::audit::region {

// The tally squares its values, so nothing larger goes into it.
inline constexpr double kLargestTallied = 0x1p400;
// Tipped choices may excuse one element in so many, and the result still passes.
inline constexpr int64_t kElementsPerTip = 8;

// What a kernel needs of a NumberFormat.
class Format {
 public:
  explicit Format(DataType type) : Format(FormatOf(type)) {}

  ZOOPARITY_HOST_DEVICE bool is_float() const { return is_float_; }

  // As RoundedTo, for a float.
  ZOOPARITY_HOST_DEVICE double Rounded(double value) const {
    constexpr uint64_t kExponent = uint64_t{0x7ff} << 52;
    if (is_double_) return value;
    const double single = static_cast<float>(value),
                 power = std::bit_cast<double>(std::bit_cast<uint64_t>(single) & kExponent);
    if (power == INFINITY) return single;
    // Beside this number, fp64 has the steps that the format has at `single`.
    const double shift = Larger(power, least_normal_) * to_shift_, rounded = single + shift - shift;
    return std::abs(rounded) > largest_ ? rounded * INFINITY : rounded;
  }

  // What a result's element is expected to be, once it is stored in this format.
  ZOOPARITY_HOST_DEVICE BoundedValue AsStored(BoundedValue value) const {
    // A rounding to 16 bits often meets its bound exactly, and the judge's own arithmetic rounds
    // too.
    constexpr double kRoom = 1 + 0x1p-10;
    const auto distance = [&](double end) {
      return std::abs(Rounded(Smaller(Larger(end, -largest_), largest_)) - value.exact);
    };
    if (!is_float_ || std::abs(value.exact) - value.bound > largest_)
      return {value.exact, kRoom * value.bound};
    return {value.exact, kRoom * Larger(distance(value.exact - value.bound),
                                        distance(value.exact + value.bound))};
  }

 private:
  explicit Format(const NumberFormat& format)
      : is_float_(format.is_float()),
        is_double_(format.type == DATA_TYPE_F64),
        largest_(format.largest),
        least_normal_(std::ldexp(1, format.least_exponent)),
        to_shift_(std::ldexp(1.5, 52 - format.mantissa_bits)) {}

  bool is_float_, is_double_;
  double largest_, least_normal_, to_shift_;
};

}  // namespace zooparity::audit::region

#endif  // ZOOPARITY_JUDGE_RULES_REGION_FORMAT_H_
