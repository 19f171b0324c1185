#ifndef ZOOPARITY_JUDGE_BOUNDS_ROOM_H_
#define ZOOPARITY_JUDGE_BOUNDS_ROOM_H_

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/base/portable.h"
#include "core/program/formats.h"

namespace zooparity::audit {

// How far storing a result in a narrow format may move it. Other formats leave no room, since the
// bounds count their last rounding.
class Room {
 public:
  explicit Room(DataType type)
      : unit_(IsNarrow(type) ? FormatOf(type).unit() : 0),
        least_normal_(std::ldexp(1, FormatOf(type).least_exponent)) {}

  ZOOPARITY_HOST_DEVICE bool is_any() const { return unit_ > 0; }

  // Half the distance from `value` to the next one of the format, on the side of `towards`. 0 for a
  // value that is not finite.
  ZOOPARITY_HOST_DEVICE double At(double value, double towards) const {
    constexpr uint64_t kExponent = uint64_t{0x7ff} << 52;
    // Below a power of two the steps are half as long.
    const double inner = value * ((towards - value) * value < 0 ? 1 - unit_ : 1),
                 power = std::bit_cast<double>(std::bit_cast<uint64_t>(inner) & kExponent);
    return power < INFINITY ? unit_ * Larger(least_normal_, power) : 0;
  }

  // `exact`, moved towards a finite `value` by as much as storing it explains.
  ZOOPARITY_HOST_DEVICE double Allow(double value, double exact) const {
    const double room = At(value, exact), error = exact - value;
    return value + (error - Smaller(Larger(error, -room), room));
  }

 private:
  double unit_, least_normal_;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_ROOM_H_
