#ifndef ZOOPARITY_JUDGE_RULES_BOUNDED_PRODUCTS_H_
#define ZOOPARITY_JUDGE_RULES_BOUNDED_PRODUCTS_H_

#include <cmath>

#include "judge/rules/primitives.h"

// Matrix products that carry a worst-case bound for each element of their left factor.

namespace zooparity::audit {

// Kernels for tensor cores make an fp32 product from three in TF32, and drop the smallest part.
inline constexpr double kSplitProductUnits = 8;

// The error of a sum of `terms` products, as a share of the sum of their magnitudes.
inline double ErrorOfTerms(int64_t terms, const Rounding& rounding) {
  return rounding.unit * (std::sqrt(static_cast<double>(terms)) + kSplitProductUnits) +
         rounding.product_unit;
}

// Room for a batch of matrices, as Matrices lays them out. For a right factor, which is exact,
// `bounds` has the magnitudes of the values.
struct BoundedMatrices {
  template <typename E>
  static BoundedMatrices Of(E& e, int64_t size, bool has_squares) {
    return {Allocate<double>(e, size), Allocate<double>(e, size),
            has_squares ? Allocate<double>(e, size) : nullptr};
  }

  ZOOPARITY_HOST_DEVICE BoundedValue operator[](int64_t i) const { return {values[i], bounds[i]}; }
  ZOOPARITY_HOST_DEVICE void Set(int64_t i, BoundedValue value) const {
    values[i] = value.exact;
    bounds[i] = value.bound;
  }
  ZOOPARITY_HOST_DEVICE void SetFactor(int64_t i, double value) const {
    Set(i, {value, std::abs(value)});
    if (squares != nullptr) squares[i] = value * value;
  }
  BoundedMatrices AsExact() const { return {values, nullptr, nullptr}; }

  double* values;
  // Null for a left factor that is exact.
  double* bounds;
  // Null unless the left factor is rounded to 16 bits.
  double* squares;
};

// How a kernel adds up the terms of one product.
struct Summation {
  // A kernel may store its running sum after so many terms.
  static constexpr int kTermsPerPart = 32;

  // `least_normal` is that of the 16-bit format, if the left factor is rounded to one.
  Summation(int64_t terms, const Rounding& rounding, double least_normal = 0)
      : share(ErrorOfTerms(terms, rounding)),
        shrinkage(rounding.unit * static_cast<double>(terms) / 2),
        tiny(rounding.tiny),
        underflow((rounding.tiny + rounding.narrow_unit * least_normal / kTermsPerPart) *
                  static_cast<double>(terms)),
        narrow_unit(rounding.narrow_unit),
        least_square(least_normal * least_normal) {}

  // One element of a product, once all its terms have been added. The roundings of a left factor to
  // 16 bits are independent unless the terms are equal, which the last term covers.
  ZOOPARITY_HOST_DEVICE BoundedValue Result(const BoundedMatrices& sums, int64_t i) const {
    const double size = std::abs(sums.values[i]),
                 rounded = sums.squares == nullptr ? 0 : 3 * std::sqrt(sums.squares[i]) + size;
    return {sums.values[i], sums.bounds[i] + shrinkage * size + underflow + narrow_unit * rounded};
  }

  double share;
  // Tensor cores truncate their running sum, which shrinks it by this share.
  double shrinkage;
  double tiny;
  // Each term may be flushed to zero, and each part may be added to a subnormal 16-bit result.
  double underflow;
  double narrow_unit, least_square;
};

// The lengths of a batch of products, whose left factors are stored as `rows` by `columns`.
struct ProductShape {
  int64_t count, rows, columns;
  // The columns of the right factors.
  int64_t width;
  bool is_left_transposed = false;
  // The terms are added to those that the sums hold already.
  bool adds = false;
};

// Gathers in `sums` what Summation::Result needs. `spare` has room for the left factors.
template <typename E>
void MultiplyBounded(E& e, BoundedMatrices left, BoundedMatrices right, ProductShape shape,
                     Summation summation, double* spare, BoundedMatrices sums) {
  const int64_t size = shape.count * shape.rows * shape.columns;
  const auto multiply = [&](const double* lefts, const double* rights, double* product) {
    e.Multiply(
        {lefts, shape.count, shape.rows, shape.columns}, shape.is_left_transposed,
        {rights, shape.count, shape.is_left_transposed ? shape.rows : shape.columns, shape.width},
        product, shape.adds);
  };
  multiply(left.values, right.values, sums.values);
  e.ForEach(size, [=] ZOOPARITY_KERNEL(int64_t i) {
    spare[i] = (left.bounds == nullptr ? 0 : left.bounds[i]) +
               summation.share * std::abs(left.values[i]) + summation.tiny;
  });
  multiply(spare, right.bounds, sums.bounds);
  if (sums.squares == nullptr) return;
  e.ForEach(size, [=] ZOOPARITY_KERNEL(int64_t i) {
    const double square = left.values[i] * left.values[i];
    spare[i] = square == 0 ? 0 : square + summation.least_square;
  });
  multiply(spare, right.squares, sums.squares);
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_BOUNDED_PRODUCTS_H_
