#include "judge/bounds/bounds.h"

#include <limits>

#include "zooparity/program.pb.h"

namespace zooparity::audit {

namespace {

double GrowthOf(Algorithm algorithm) {
  // The RMS, over a 4x4 output tile, of the norms of the three transforms' rows.
  if (algorithm == ALGORITHM_WINOGRAD) return 12;
  // Fourier transforms keep norms, but each product is complex.
  return algorithm == ALGORITHM_FFT ? 2 : 0;
}

}  // namespace

Rounding Rounding::Of(v1::Precision precision, Algorithm algorithm) {
  // The judge rounds as much as an fp64 side does, so the unit is doubled; and it squares products,
  // so it follows such a side only through the middle of its range.
  if (precision == v1::PRECISION_FP64) {
    return {.unit = 0x1p-52,
            .product_unit = 0,
            .tiny = 0x1p-250,
            .largest = 0x1p250,
            .transform_growth = GrowthOf(algorithm)};
  }
  // Tensor cores may truncate each of the two factors to 10 mantissa bits.
  return {.unit = 0x1p-24,
          .product_unit = precision == v1::PRECISION_TF32 ? 2 * 0x1p-10 : 0,
          .tiny = std::numeric_limits<float>::min(),
          .largest = std::numeric_limits<float>::max(),
          .transform_growth = GrowthOf(algorithm)};
}

}  // namespace zooparity::audit
