#ifndef ZOOPARITY_CORE_RECORDING_HALF_H_
#define ZOOPARITY_CORE_RECORDING_HALF_H_

#include <cstdint>

#include "zooparity/program.pb.h"

// The two 16-bit formats.
namespace zooparity {

// One element in memory. It is made as kernels make it: from fp32, to the nearest.
template <DataType kType>
class Half {
 public:
  explicit Half(double value);
  operator double() const;  // NOLINT(google-explicit-constructor): it stands in for a number.

 private:
  uint16_t bits_;
};
using Bf16 = Half<DATA_TYPE_BF16>;
using F16 = Half<DATA_TYPE_F16>;

// It leaves the value alone for any other type.
double RoundedTo(DataType type, double value);

struct HalfFormat {
  static HalfFormat Of(DataType type);

  // The largest relative error of rounding a normal number.
  double unit() const;
  // From a value of the format to the next that is further from zero.
  double StepAt(double value) const;

  // After the leading one.
  int mantissa_bits;
  // Of the smallest normal number.
  int least_exponent;
  double largest;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_HALF_H_
