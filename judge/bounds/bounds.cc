#include "judge/bounds/bounds.h"

#include <cmath>

#include "core/program/formats.h"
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

Rounding Rounding::Of(const Formats& formats, Algorithm algorithm) {
  const NumberFormat &accumulator = FormatOf(formats.accumulator()),
                     &factors = FormatOf(formats.factors());
  // Tensor cores may truncate each of the two factors, which costs two units apiece.
  const bool narrows_factors = factors.unit() > FormatOf(formats.storage()).unit();
  Rounding rounding = {
      .unit = accumulator.unit(),
      .product_unit = narrows_factors ? 4 * factors.unit() : 0,
      .tiny = accumulator.is_float() ? std::ldexp(1, accumulator.least_exponent) : 0,
      .largest = accumulator.largest,
      .transform_growth = GrowthOf(algorithm)};
  // The judge rounds as much as an fp64 side does, so the unit is doubled. It also squares
  // products, so it follows such a side only through the middle of its range.
  if (accumulator.type == DATA_TYPE_F64) {
    rounding.unit *= 2;
    rounding.tiny = 0x1p-250;
    rounding.largest = 0x1p250;
  }
  // Integers are exact. A bound in the judge's own unit then shows whether fp64 could follow them.
  if (!accumulator.is_float()) rounding.unit = 1 / kLargestExactInteger;
  return rounding;
}

Rounding Rounding::Of(v1::Precision precision, Algorithm algorithm) {
  return Of(FormatsOf(precision), algorithm);
}

}  // namespace zooparity::audit
