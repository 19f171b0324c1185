// Products in which one term of each sum is far larger than the others, as the gradient of a
// class token is.

#include <gtest/gtest.h>

#include <random>

#include "tests/support/fp32_sums.h"
#include "tests/support/recorded_operation.h"

namespace zooparity::audit {
namespace {

constexpr int64_t kLines = 12;

// `kLines` lines of `terms` factors, one after the other.
Floats Lines(std::mt19937& engine, int64_t terms, double mean, double deviation) {
  return DrawFloats(engine, kLines * terms, mean, deviation);
}

Floats WithOnes(Floats lines, int64_t place) {
  const int64_t terms = std::ssize(lines) / kLines;
  for (int64_t line = 0; line < kLines; ++line) lines[line * terms + place] = 1;
  return lines;
}

Assessment AuditProduct(const Floats& rows, const Floats& columns, SumOrder order) {
  const int64_t terms = std::ssize(rows) / kLines;
  Attributes attributes;
  attributes.set_transpose_b(true);
  RecordedOperation recorded(MATRIX_PRODUCT, {{1, kLines, terms}, {1, kLines, terms}},
                             {{1, kLines, kLines}}, attributes);
  Floats product(kLines * kLines);
  for (int64_t i = 0; i < std::ssize(product); ++i) {
    product[i] = SumIn(order, terms, [&](int64_t k) {
      return rows[i / kLines * terms + k] * columns[i % kLines * terms + k];
    });
  }
  recorded.Write(0, rows);
  recorded.Write(1, columns);
  recorded.Write(2, product);
  return recorded.Audit({.in_full = true}).front();
}

TEST(MatrixProducts, SmallTermsBesideALargeOneMayAllRoundAlike) {
  std::mt19937 engine(1);
  for (const int64_t terms : {145, 1025}) {
    for (const double size : {1e-8, 4e-8, -1.5e-7, 4e-7, 3e-6, 1e-4}) {
      for (const double spread : {0.0, 1e-4, 1e-3, 1e-2, 0.3}) {
        // The second place is one that is sampled.
        for (const auto& [place, of_other] :
             {std::pair(0, 1e-6), {0, 1e-3}, {0, 0.2}, {15, 1e-6}}) {
          const Floats peaked = WithOnes(Lines(engine, terms, size, spread * size), place),
                       even = Lines(engine, terms, 0.69, of_other);
          SCOPED_TRACE(testing::Message() << terms << " terms of " << size << ", spread by "
                                          << spread << " and " << of_other << ", at " << place);
          EXPECT_LT(AuditProduct(peaked, even, SumOrder::kForwards).ratio, 1);
          EXPECT_LT(AuditProduct(even, peaked, SumOrder::kInLanes).ratio, 1);
        }
      }
    }
  }
}

TEST(MatrixProducts, SmallTermsThatCannotAddUpLeaveTheBoundAsItIs) {
  constexpr int64_t kTerms = 1025;
  std::mt19937 engine(1);
  const auto smallest_scale = [&](double size, double mean) {
    return AuditProduct(WithOnes(Lines(engine, kTerms, size, size / 100), 0),
                        Lines(engine, kTerms, mean, 1), SumOrder::kPairwise)
        .smallest_scale;
  };
  const double alone = smallest_scale(0, 0);
  // They are too small; have random signs; or are spread over many units.
  EXPECT_LT(smallest_scale(1e-12, 3), 1.3 * alone);
  EXPECT_LT(smallest_scale(1e-8, 0), 1.3 * alone);
  EXPECT_LT(smallest_scale(1e-5, 3), 1.3 * alone);
}

}  // namespace
}  // namespace zooparity::audit
