// Sums of products in which one term is far larger than the others, as a bias or the gradient of a
// class token can be.

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "judge/executors/cpu/rules.h"
#include "tests/support/fp32_sums.h"
#include "tests/support/recorded_operation.h"

namespace zooparity::audit {
namespace {

// Each way to spell the products of some lines of factors with others.
constexpr std::array kProducts = {MATRIX_PRODUCT, DENSE, DENSE_BACKWARD_DATA,
                                  DENSE_BACKWARD_WEIGHTS};
constexpr int64_t kLines = 32;

// `kLines` lines of `terms` factors, one after the other.
Floats Lines(std::mt19937& engine, int64_t terms, double mean, double deviation) {
  return DrawFloats(engine, kLines * terms, mean, deviation);
}

Floats WithOnes(Floats lines, int64_t place) {
  const int64_t terms = std::ssize(lines) / kLines;
  for (int64_t line = 0; line < kLines; ++line) lines[line * terms + place] = 1;
  return lines;
}

Floats Transposed(const Floats& lines) {
  const int64_t terms = std::ssize(lines) / kLines;
  Floats columns(lines.size());
  for (int64_t i = 0; i < std::ssize(lines); ++i)
    columns[i % terms * kLines + i / terms] = lines[i];
  return columns;
}

Floats ProductOf(const Floats& rows, const Floats& columns, SumOrder order) {
  const int64_t terms = std::ssize(rows) / kLines;
  Floats product(kLines * kLines);
  for (int64_t i = 0; i < std::ssize(product); ++i) {
    product[i] = SumIn(order, terms, [&](int64_t k) {
      return rows[i / kLines * terms + k] * columns[i % kLines * terms + k];
    });
  }
  return product;
}

Assessment Audit(Opcode opcode, const Floats& rows, const Floats& columns, const Floats& product,
                 bool in_full = false) {
  const int64_t terms = std::ssize(rows) / kLines;
  const Shape along = {kLines, terms}, across = {terms, kLines}, square = {kLines, kLines};
  const auto audit = [&](RecordedOperation recorded, const Floats& first, const Floats& second) {
    recorded.WriteAll({first, second, product});
    return recorded.Audit({.in_full = in_full}).front();
  };
  if (opcode == DENSE) return audit({opcode, {along, along}, {square}}, rows, columns);
  if (opcode == DENSE_BACKWARD_DATA)
    return audit({opcode, {along, across}, {square}}, rows, Transposed(columns));
  if (opcode == DENSE_BACKWARD_WEIGHTS)
    return audit({opcode, {across, across}, {square}}, Transposed(columns), Transposed(rows));
  return audit({opcode, {{1, kLines, terms}, {1, terms, kLines}}, {{1, kLines, kLines}}}, rows,
               Transposed(columns));
}

void ExpectRightAndSharp(const Floats& rows, const Floats& columns, SumOrder order) {
  const Floats product = ProductOf(rows, columns, order);
  for (const Opcode opcode : kProducts) {
    SCOPED_TRACE(Opcode_Name(opcode));
    EXPECT_LT(Audit(opcode, rows, columns, product).ratio, 1);
    EXPECT_TRUE(Audit(opcode, rows, columns, Scaled(product, 1.001)).IsFault());
  }
}

TEST(AlikeTerms, SmallTermsBesideALargeOneMayAllRoundAlike) {
  std::mt19937 engine(1);
  for (const int64_t terms : {145, 513}) {
    for (const double size : {1e-8, 4e-8, -1.5e-7, 4e-7, 3e-6, 1e-4}) {
      for (const double spread : {0.0, 1e-3, 1e-2, 0.3}) {
        for (const double of_other : {1e-6, 1e-3, 0.2}) {
          const Floats peaked = WithOnes(Lines(engine, terms, size, spread * size), 0),
                       even = Lines(engine, terms, 0.52, of_other);
          SCOPED_TRACE(testing::Message() << terms << " terms of " << size << ", spread by "
                                          << spread << " and " << of_other);
          ExpectRightAndSharp(peaked, even, SumOrder::kForwards);
          ExpectRightAndSharp(even, peaked, SumOrder::kInLanes);
        }
      }
    }
  }
}

TEST(AlikeTerms, TheChannelsOfAWeightGradientMayAllLoseTheirSmallTerms) {
  constexpr int64_t kTerms = 145;
  std::mt19937 engine(1);
  for (double size = 2e-9; size < 1e-7; size *= 1.3) {
    SCOPED_TRACE(size);
    Floats dy = WithOnes(Lines(engine, kTerms, size, 0.3 * size), 0);
    // No channel is a copy of another.
    for (int64_t i = 0; i < std::ssize(dy); ++i) {
      const int64_t channel = i / kTerms;
      dy[i] *= 1 + static_cast<float>(channel) / 100;
    }
    ExpectRightAndSharp(dy, Lines(engine, kTerms, 0.52, 0.1), SumOrder::kForwards);
  }
}

TEST(AlikeTerms, AFewTermsMayEachLoseHalfAStep) {
  std::mt19937 engine(1);
  for (int64_t terms = 4; terms < 80; terms += 1 + terms / 8) {
    for (const double size : {5.5e-8, 6.4e-8, 1.75e-7}) {
      for (const double spread : {0.02, 0.1, 0.3}) {
        SCOPED_TRACE(testing::Message() << terms << " terms of " << size << ", by " << spread);
        ExpectRightAndSharp(WithOnes(Lines(engine, terms, size, spread * size), 0),
                            Lines(engine, terms, 1.01, 0.003), SumOrder::kForwards);
      }
    }
  }
}

TEST(AlikeTerms, BothOperandsMayHaveTheLargeFactor) {
  std::mt19937 engine(1);
  for (const int64_t terms : {128, 2048}) {
    for (const double size : {2.2e-4, 2.5e-4, 1e-3}) {
      for (const double spread : {0.01, 0.1, 1.0}) {
        SCOPED_TRACE(testing::Message() << terms << " terms of " << size << ", by " << spread);
        const Floats rows = WithOnes(Lines(engine, terms, size, spread * size), 3),
                     columns = WithOnes(Lines(engine, terms, size, spread * size), 3);
        ExpectRightAndSharp(rows, columns, SumOrder::kForwards);
      }
    }
  }
}

TEST(AlikeTerms, ADenseLayerMayBeginWithABiasThatDwarfsItsTerms) {
  std::mt19937 engine(1);
  for (const int64_t terms : {128, 1152}) {
    for (const double size : {2e-8, 5e-8, 1.6e-7, 1.6e-6}) {
      const Floats x = Lines(engine, terms, size, size / 100),
                   weight = Lines(engine, terms, 1, 0.01);
      RecordedOperation recorded(DENSE, {{kLines, terms}, {kLines, terms}, {kLines}},
                                 {{kLines, kLines}});
      Floats y(kLines * kLines, 1);
      for (int64_t i = 0; i < std::ssize(y); ++i) {
        for (int64_t k = 0; k < terms; ++k)
          y[i] += x[i / kLines * terms + k] * weight[i % kLines * terms + k];
      }
      recorded.WriteAll({x, weight, Floats(kLines, 1), y});
      EXPECT_LT(recorded.Audit().front().ratio, 1) << terms << " terms of " << size;
      recorded.Write(3, Scaled(y, 1.001));
      EXPECT_TRUE(recorded.Audit().front().IsFault()) << terms << " terms of " << size;
    }
  }
}

TEST(AlikeTerms, APassThatNeedsThemStatesTheFaultsThatItStillFinds) {
  constexpr int64_t kTerms = 8192;
  std::mt19937 engine(1);
  const Floats rows = WithOnes(Lines(engine, kTerms, 5e-8, 1e-8), 0),
               columns = Lines(engine, kTerms, 1.1, 0.02),
               in_order = ProductOf(rows, columns, SumOrder::kForwards);
  const Assessment blunt = Audit(DENSE, rows, columns, in_order),
                   sharp = Audit(DENSE, rows, columns,
                                 ProductOf(rows, columns, SumOrder::kPairwise), /*in_full=*/true);
  ASSERT_EQ(blunt.outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_GT(blunt.smallest_scale, blunt.relative_error);
  EXPECT_GT(blunt.smallest_scale, 5 * sharp.smallest_scale);
  for (const double sign : {-1, 1}) {
    EXPECT_TRUE(
        Audit(DENSE, rows, columns, Scaled(in_order, 1 + sign * blunt.smallest_scale)).IsFault());
  }
  Floats one_wrong = in_order;
  one_wrong[77] += static_cast<float>(1.1 * blunt.smallest_element);
  EXPECT_TRUE(Audit(DENSE, rows, columns, one_wrong).IsFault());
}

TEST(AlikeTerms, TermsThatCannotAddUpExcuseNothing) {
  constexpr int64_t kTerms = 1025;
  std::mt19937 engine(1);
  // They are too small; are spread over many units; or are as large as each other.
  for (const double size : {1e-12, 1e-5, 1.0}) {
    const Floats rows = WithOnes(Lines(engine, kTerms, size, size), 0),
                 columns = Lines(engine, kTerms, 3, 1),
                 product = ProductOf(rows, columns, SumOrder::kPairwise);
    for (const Opcode opcode : kProducts) {
      const double smallest = Audit(opcode, rows, columns, product).smallest_scale;
      EXPECT_TRUE(Audit(opcode, rows, columns, Scaled(product, 1 + smallest)).IsFault())
          << Opcode_Name(opcode) << ", " << size;
    }
  }
}

void ExpectTermsToAddUp(Opcode opcode, const std::vector<Shape>& inputs, const Shape& output,
                        const Attributes& attributes) {
  std::mt19937 engine(1);
  RecordedOperation recorded(opcode, inputs, {output}, attributes);
  for (TensorId id = 0; id < std::ssize(inputs); ++id)
    recorded.Write(id, DrawFloats(engine, ElementCount(inputs[id])));
  const Evidence evidence = EvidenceOf(recorded.recording(), 0);
  Expectation expected = ExpectationsOf(evidence).front();
  expected.MakeWhole(evidence.outputs[0]);
  for (int64_t i = 0; i < ElementCount(output); ++i) {
    const Values terms = RuleOf(evidence.operation).terms_of(evidence, i);
    ASSERT_NEAR(std::reduce(terms.begin(), terms.end()), expected.exact[i], 1e-12)
        << Opcode_Name(opcode) << ", element " << i;
  }
}

TEST(ProductTerms, ThoseOfAConvolutionAddUpToItsExactResult) {
  const std::vector<std::vector<Slide>> windows = {
      {{3, 1, 1}, {3, 1, 1}}, {{3, 2, 2, 2}, {2, 3, 0, 1, 1}}, {{2, 2, 1}, {3, 1, 0}, {1, 2, 0}}};
  for (const std::vector<Slide>& slides : windows) {
    for (const int64_t groups : {1, 2}) {
      Shape x = {2, 4}, y = {2, 6}, weight = {6, 4 / groups};
      for (const Slide& slide : slides) {
        x.push_back(3 + std::ssize(x));
        y.push_back(slide.OutputLength(x.back()));
        weight.push_back(slide.size);
      }
      Attributes attributes;
      *attributes.mutable_window() = Slides::Of(slides).ToWindow();
      attributes.set_groups(groups);
      ExpectTermsToAddUp(CONVOLUTION, {x, weight, {6}}, y, attributes);
      ExpectTermsToAddUp(CONVOLUTION_BACKWARD_DATA, {y, weight}, x, attributes);
      ExpectTermsToAddUp(TRANSPOSED_CONVOLUTION, {y, weight, {4}}, x, attributes);
      ExpectTermsToAddUp(CONVOLUTION_BACKWARD_WEIGHTS, {x, y}, weight, attributes);
      attributes.set_has_addend(true);
      ExpectTermsToAddUp(FUSED_CONVOLUTION, {x, weight, y, {6}}, y, attributes);
    }
  }
}

TEST(ProductTerms, ThoseOfAMatrixProductAddUpToItsExactResult) {
  const Shape y = {2, 3, 4};
  Attributes turns_a, turns_b, scaled;
  turns_a.set_transpose_a(true);
  turns_b.set_transpose_b(true);
  scaled.add_coefficients(0.3);
  scaled.add_coefficients(-2);
  ExpectTermsToAddUp(MATRIX_PRODUCT, {{2, 5, 3}, {2, 5, 4}}, y, turns_a);
  ExpectTermsToAddUp(MATRIX_PRODUCT, {{2, 3, 5}, {2, 4, 5}}, y, turns_b);
  ExpectTermsToAddUp(MATRIX_PRODUCT_ADD, {{2, 3, 5}, {2, 5, 4}, y}, y, scaled);
}

}  // namespace
}  // namespace zooparity::audit
