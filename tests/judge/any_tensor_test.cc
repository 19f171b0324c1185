// The audit of tensors of any rank, and of integers and booleans.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "core/program/sizes.h"
#include "core/recording/layout.h"
#include "judge/executors/cpu/audit.h"
#include "tests/support/one_operation.h"

namespace zooparity::audit {
namespace {

constexpr v1::AuditOutcome kPasses = v1::AUDIT_OUTCOME_WITHIN_BOUND,
                           kFails = v1::AUDIT_OUTCOME_BEYOND_BOUND;

// `values` has those of each tensor. Returns the first assessment that does not pass, or the last.
Assessment Audit(const Program& program, const std::vector<Values>& values,
                 v1::Precision precision = v1::PRECISION_FP32) {
  EXPECT_TRUE(SizesOf(program).ok());
  std::vector<Layout> layouts;
  for (const Tensor& tensor : program.tensors()) layouts.push_back(RowMajor(ShapeOf(tensor)));
  Manifest manifest;
  *manifest.mutable_program() = program;
  *manifest.mutable_plan() = PlaceBuffers(program, layouts);
  *manifest.mutable_plan()->add_implementations()->mutable_formats() = FormatsOf(precision);
  const Recording recording = Recording::Create(manifest).value();
  for (TensorId id = 0; id < program.tensors_size(); ++id) recording.View(id).Write(values[id]);
  const std::vector<Assessment> assessments = AuditOperation(recording, 0);
  for (const Assessment& assessment : assessments) {
    if (assessment.outcome != kPasses) return assessment;
  }
  return assessments.back();
}

Attributes Formula(const std::string& text) {
  Attributes attributes;
  attributes.set_formula(text);
  return attributes;
}

Values Drawn(const Shape& shape) {
  std::mt19937 random(ElementCount(shape));
  std::normal_distribution<float> normal;
  Values values(ElementCount(shape));
  for (double& value : values) value = normal(random);
  return values;
}

// Calls visit(index in `whole`, index in `part`), where `part` is repeated along its axes of
// length 1.
template <typename Visit>
void ForEachPair(const Shape& whole, const Shape& part, const Visit& visit) {
  Shape strides = StridesOf(part);
  for (size_t axis = 0; axis < part.size(); ++axis) strides[axis] *= part[axis] > 1 ? 1 : 0;
  ForEachStrided(whole, strides, visit);
}

// The right result passes, and one wrong element in it is found.
void ExpectSharp(const Program& program, std::vector<Values> values) {
  EXPECT_EQ(Audit(program, values).outcome, kPasses);
  const int64_t wrong = std::ssize(values.back()) * 2 / 3;
  values.back()[wrong] += 0.01;
  const Assessment found = Audit(program, values);
  EXPECT_EQ(found.outcome, kFails);
  EXPECT_EQ(found.worst, wrong);
}

const Shape kWhole = {2, 3, 2, 5, 3, 4};

TEST(AnyRank, AScalar) {
  ExpectSharp(OneOperation(FORMULA, {{}, {}}, {{}}, Formula("x0 x1 *")), {{3}, {0.5}, {1.5}});
}

TEST(AnyRank, BroadcastsAndSumsAlongAnyAxes) {
  for (const Shape& part :
       {Shape{1, 3, 1, 5, 1, 4}, {2, 1, 2, 1, 3, 1}, {1, 1, 1, 1, 1, 4}, {1, 3, 1, 1, 1, 1}}) {
    SCOPED_TRACE(ShapeName(part));
    const Values x = Drawn(kWhole), factor = Drawn(part);
    Values products(x.size()), sums(factor.size());
    ForEachPair(kWhole, part, [&](int64_t i, int64_t j) {
      products[i] = x[i] * factor[j];
      sums[j] += x[i];
    });
    ExpectSharp(OneOperation(MULTIPLY, {{kWhole}, {part}}, {{kWhole}}), {x, factor, products});
    ExpectSharp(OneOperation(REDUCE_SUM, {{kWhole}}, {{part}}), {x, sums});
    ExpectSharp(OneOperation(FORMULA_SUM, {{kWhole}}, {{part}}, Formula("x0")), {x, sums});
  }
}

TEST(AnyRank, Transposes) {
  const std::vector<int> order = {5, 0, 4, 2, 1, 3};
  Attributes attributes;
  attributes.mutable_permutation()->Assign(order.begin(), order.end());
  const Values x = Drawn(kWhole);
  Values y(x.size());
  ForEachStrided(Permuted(kWhole, order), Permuted(StridesOf(kWhole), order),
                 [&](int64_t to, int64_t from) { y[to] = x[from]; });
  ExpectSharp(OneOperation(TRANSPOSE, {{kWhole}}, {{Permuted(kWhole, order)}}, attributes), {x, y});
}

Assessment OfTwo(const std::string& formula, DataType from, DataType to, double a, double b,
                 double result) {
  return Audit(OneOperation(FORMULA, {{{1}, from}, {{1}, from}}, {{{1}, to}}, Formula(formula)),
               {{a}, {b}, {result}}, FormatOf(from).precision);
}

TEST(Integers, AreHeldToTheirExactValue) {
  const double large = 0x1p48;
  EXPECT_EQ(OfTwo("x0 x1 +", DATA_TYPE_I64, DATA_TYPE_I64, large, 3, large + 3).outcome, kPasses);
  EXPECT_EQ(OfTwo("x0 x1 +", DATA_TYPE_I64, DATA_TYPE_I64, large, 3, large + 4).outcome, kFails);
  EXPECT_EQ(OfTwo("x0 x1 -", DATA_TYPE_U8, DATA_TYPE_U8, 1, 2, 255).outcome, kPasses);
  EXPECT_EQ(OfTwo("x0 x1 -", DATA_TYPE_U8, DATA_TYPE_U8, 1, 2, 0).outcome, kFails);
  EXPECT_EQ(OfTwo("x0 x1 *", DATA_TYPE_F32, DATA_TYPE_I32, 1.5, -2.5, -3).outcome, kPasses);
  EXPECT_EQ(OfTwo("x0 x1 *", DATA_TYPE_F32, DATA_TYPE_I32, 1.5, -2.5, -4).outcome, kFails);
}

TEST(Integers, GetNoRoomFromAPrecisionThatTheirImplementationStates) {
  const TestOperand terms = {{3}, DATA_TYPE_I64}, one = {{1}, DATA_TYPE_I64};
  for (const double term : {2.0, -2.0, 4e13}) {
    for (const double error : {-1, 0, 1}) {
      EXPECT_EQ(
          Audit(OneOperation(REDUCE_SUM, {terms}, {one}), {Values(3, term), {3 * term + error}})
              .outcome,
          error == 0 ? kPasses : kFails)
          << term << " " << error;
    }
  }
}

TEST(Integers, MayFallOnEitherSideWhereAFloatWasRounded) {
  // The exact product is just below 1, and fp32 rounds it up.
  for (const double result : {0, 1})
    EXPECT_EQ(
        OfTwo("x0 x1 *", DATA_TYPE_F32, DATA_TYPE_I32, 1 + 0x1p-15, 1 - 0x1p-15, result).outcome,
        kPasses);
}

TEST(Integers, ThatFp64CannotHoldAreNamedAsUnchecked) {
  EXPECT_TRUE(OfTwo("x0 x1 -", DATA_TYPE_I64, DATA_TYPE_I64, 0x1p60, 0x1p60, 0).has_no_rule);
  EXPECT_TRUE(OfTwo("x0 x1 *", DATA_TYPE_I64, DATA_TYPE_I64, 0x1p30, 0x1p30, 0x1p60).has_no_rule);
  EXPECT_TRUE(
      OfTwo("x0 x0 * x0 x1 * -", DATA_TYPE_I64, DATA_TYPE_I64, 0x1p30 + 1, 0x1p30, 0x1p30 + 1)
          .has_no_rule);
}

TEST(Booleans, AreResultsAndOperands) {
  EXPECT_EQ(OfTwo("x0 x1 <", DATA_TYPE_F32, DATA_TYPE_BOOL, 1, 2, 1).outcome, kPasses);
  EXPECT_EQ(OfTwo("x0 x1 <", DATA_TYPE_F32, DATA_TYPE_BOOL, 1, 2, 0).outcome, kFails);
  EXPECT_EQ(OfTwo("x0 x1 +", DATA_TYPE_BOOL, DATA_TYPE_BOOL, 1, 1, 1).outcome, kPasses);
  EXPECT_EQ(OfTwo("x0 x1 *", DATA_TYPE_BOOL, DATA_TYPE_BOOL, 1, 0, 1).outcome, kFails);
}

}  // namespace
}  // namespace zooparity::audit
