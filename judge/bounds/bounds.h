#ifndef ZOOPARITY_JUDGE_BOUNDS_BOUNDS_H_
#define ZOOPARITY_JUDGE_BOUNDS_BOUNDS_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/base/portable.h"

// The vocabulary of rounding bounds. docs/internals/audit.md derives them.

// Declared here, so that the GPU's hand-tuned kernels compile without the generated headers.
namespace zooparity {
enum Algorithm : int;
class Formats;
namespace v1 {
enum Precision : int;
}  // namespace v1
}  // namespace zooparity

namespace zooparity::audit {

// What rounding may do in one implementation's arithmetic.
struct Rounding {
  static Rounding Of(const Formats& formats, Algorithm algorithm = {});
  static Rounding Of(v1::Precision precision, Algorithm algorithm = {});

  // The largest relative error of one rounded operation.
  double unit;
  // The largest relative error of a product from narrowing its factors; 0 if they are not.
  double product_unit;
  // A result smaller than this may be flushed to zero.
  double tiny;
  double largest;
  // How much a transform magnifies the terms of a convolution; 0 if there is none.
  double transform_growth;
  // The unit of a 16-bit format that intermediate values may be rounded to; 0 if they are not.
  double narrow_unit = 0;
};

// How many times its bound an error may be.
struct Limits {
  bool is_typical() const { return norm > 0; }

  // Of the L2 norms. 0 for a bound that holds for each element on its own.
  double norm;
  double element;
};

// A worst-case bound to first order in the unit. The factor covers the higher orders, and hardware
// that truncates where others round.
inline constexpr Limits kWorstCase = {0, 2};
// The others give an error's typical size, so their limits leave room for its tail.
inline constexpr Limits kProductSum = {1, 5};
inline constexpr Limits kWeightGradient = {2.1, 33};
inline constexpr Limits kChannelSum = {4, 6};
inline constexpr Limits kNormalization = {5, 13};
// For the part of the error that is a constant factor.
inline constexpr double kGainLimit = 4;

// A vectorised exp is a polynomial, good to a few units of its result. It also inherits the
// rounding of its argument, which is a unit for each 1 of that argument's size.
inline constexpr double kExpUnits = 8;

// Infinite where the bound is zero and the error is not.
ZOOPARITY_HOST_DEVICE inline double Share(double error, double allowed) {
  return error == 0 ? 0 : error / allowed;
}

// What the error of a long sum depends on.
struct SumShape {
  double terms = 0;
  // The sum of the terms' squares.
  double squares = 0;
  // The magnitude that partial sums reach, where the terms do not cancel at random.
  double drift = 0;
  // Equal terms round the same way each time, so their errors add up and do not cancel. This is the
  // size of one group of them that would do as much.
  double repeats = 0;
  // How many others equal a term, on average over the terms' squares.
  double equals_per_term = 0;
};

ZOOPARITY_HOST_DEVICE inline double SumBound(const SumShape& sum, const Rounding& rounding) {
  return rounding.unit * (std::sqrt(sum.terms) + sum.repeats / 4) *
             std::sqrt(sum.squares + sum.drift * sum.drift) +
         sum.terms * rounding.tiny;
}

ZOOPARITY_HOST_DEVICE inline double ProductSumBound(const SumShape& sum, const Rounding& rounding) {
  if (rounding.product_unit == 0) return SumBound(sum, rounding);

  return SumBound(sum, rounding) +
         rounding.product_unit *
             std::sqrt((1 + sum.equals_per_term) * sum.squares + sum.drift * sum.drift);
}

// The output pixels of Winograd's largest tile; an FFT's tiles are larger, and so fewer.
inline constexpr double kPixelsPerTile = 16;

// What a transform adds to the error of each element of a tile. `energy` bounds the sum of the
// squared terms of any of them, and `depth` transformed tiles are added up.
ZOOPARITY_HOST_DEVICE inline double TransformBound(double energy, double depth,
                                                   const Rounding& rounding) {
  return rounding.transform_growth *
         (rounding.unit * (2 + std::sqrt(depth)) + rounding.product_unit) * std::sqrt(energy);
}

struct BoundedValue {
  ZOOPARITY_HOST_DEVICE void operator+=(const BoundedValue& term) {
    exact += term.exact;
    bound += term.bound;
  }

  double exact;
  double bound;
};

// From the sum of `count` squares round the exact mean. Two passes centre on the side's own mean,
// and gain the square of its error. A streaming algorithm centres on partial means, each of which
// is rounded by a unit or so.
ZOOPARITY_HOST_DEVICE inline BoundedValue VarianceOf(BoundedValue squares, double count,
                                                     double mean, double own_mean,
                                                     const Rounding& rounding) {
  const double variance = squares.exact / count, mean_error = own_mean - mean,
               jitter = rounding.unit * std::abs(mean);
  return {variance, squares.bound / count + mean_error * mean_error +
                        jitter * (2 * std::sqrt(variance) + 16 * jitter)};
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_BOUNDS_H_
