#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "core/program/formats.h"
#include "core/program/operations.h"
#include "core/program/sizes.h"
#include "tests/support/one_operation.h"

namespace zooparity {
namespace {

using ::testing::ElementsAre;

TEST(Operations, EachOpcodeHasOneWholeRow) {
  for (int number = 1; number <= Opcode_MAX; ++number) {
    const auto opcode = static_cast<Opcode>(number);
    EXPECT_EQ(std::ranges::count(AllOperations(), opcode, &OperationInfo::opcode),
              Opcode_IsValid(number) ? 1 : 0)
        << number;
  }
  for (const OperationInfo& row : AllOperations()) {
    SCOPED_TRACE(Opcode_Name(row.opcode));
    EXPECT_TRUE(row.fits != nullptr && row.cost != nullptr);
    EXPECT_EQ(row.inputs.empty() || row.outputs.empty(),
              row.opcode == OPAQUE || row.opcode == WITNESSED || row.opcode == REGION);
    for (const auto& operands : {row.inputs, row.outputs}) {
      for (const OperandInfo& operand : operands) EXPECT_EQ(std::string(operand.axes).size(), 4);
    }
  }
}

TEST(Operations, RolesFollowTheOperandsThatArePresent) {
  const Shape x = {1, 2, 3, 3}, weight = {4, 2, 1, 1}, y = {1, 4, 3, 3};
  Operation fused = OneOperation(FUSED_CONVOLUTION, {{x}, {weight}, {{4}}}, {{y}}).operations(0);
  EXPECT_EQ(FindInput(fused, Role::kBias), 2);
  fused.mutable_attributes()->set_has_addend(true);
  EXPECT_EQ(FindInput(fused, Role::kAddend), 2);
  EXPECT_FALSE(HasBias(fused));
  fused.add_inputs(0);
  EXPECT_EQ(FindInput(fused, Role::kBias), 3);
  fused.add_inputs(0);
  EXPECT_TRUE(InputsOf(fused).empty());
}

TEST(Operations, ThePassesOfALayerCostTheSame) {
  const Shape x = {5, 3}, weight = {7, 3}, y = {5, 7};
  for (const Program& pass : {OneOperation(DENSE, {{x}, {weight}}, {{y}}),
                              OneOperation(DENSE_BACKWARD_DATA, {{y}, {weight}}, {{x}}),
                              OneOperation(DENSE_BACKWARD_WEIGHTS, {{x}, {y}}, {{weight}})}) {
    EXPECT_EQ(CostOf(pass, pass.operations(0)), 2 * 5 * 3 * 7);
  }
}

TEST(Operations, ShapesAreCheckedAlongEveryAxis) {
  const auto fits = [](Opcode opcode, const std::vector<TestOperand>& in, const Shape& out) {
    return SizesOf(OneOperation(opcode, in, {{out}})).ok();
  };
  const Shape x = {2, 3, 4, 5, 6, 7};
  EXPECT_TRUE(fits(RELU, {{Shape()}}, {}));
  EXPECT_TRUE(fits(RELU, {{x}}, x));
  EXPECT_FALSE(fits(RELU, {{x}}, {2, 3, 4, 5, 7, 6}));
  EXPECT_FALSE(fits(RELU, {{x}}, {2, 3, 4, 5, 6}));
  EXPECT_FALSE(fits(RELU, {{{2, 3, 4, 5}}}, x));
  EXPECT_TRUE(fits(MULTIPLY, {{x}, {{2, 1, 4, 1, 6, 1}}}, x));
  EXPECT_FALSE(fits(MULTIPLY, {{x}, {{2, 1, 4, 1, 1, 6}}}, x));
  EXPECT_FALSE(fits(MAX_POOL, {{x}}, x));
  EXPECT_FALSE(fits(RELU, {{{2, -1, -1}}}, {2, -1, -1}));
  EXPECT_FALSE(fits(RELU, {{x, DATA_TYPE_TF32}}, x));
  EXPECT_FALSE(fits(static_cast<Opcode>(99), {{x}}, x));
}

// So a row whose numbers do not describe its conversion fails here.
TEST(Formats, EachRowDescribesItsConversion) {
  for (const NumberFormat& format : AllFormats()) {
    SCOPED_TRACE(format.name);
    EXPECT_EQ(FormatNamed(format.name), format.type);
    if (!IsStored(format.type)) continue;
    const auto stored = [&](double value) { return RoundedTo(format.type, value); };
    if (format.largest < kLargestExactInteger || format.is_float()) {
      EXPECT_EQ(stored(format.largest), format.largest);
    }
    if (!format.is_float()) continue;
    const double step = format.StepAt(1), least = format.StepAt(0x1p-1070);
    EXPECT_EQ(stored(1 + step), 1 + step);
    EXPECT_EQ(stored(1 + format.unit()), 1);
    EXPECT_EQ(stored(least), least);
    EXPECT_EQ(stored(least / 2), 0);
    EXPECT_TRUE(AreFinite(format.type, Encoded(format.type, {{0, -format.largest}})));
    EXPECT_FALSE(AreFinite(format.type, Encoded(format.type, {{0, NAN}})));
    EXPECT_FALSE(AreFinite(format.type, Encoded(format.type, {{-INFINITY, 1}})));
  }
}

TEST(Formats, IntegersLoseTheirFractionAndWrapRound) {
  EXPECT_EQ(RoundedTo(DATA_TYPE_I8, -3.9), -3);
  EXPECT_EQ(RoundedTo(DATA_TYPE_I8, 200), -56);
  EXPECT_EQ(RoundedTo(DATA_TYPE_U8, -1), 255);
  EXPECT_EQ(RoundedTo(DATA_TYPE_I64, -0x1p52 - 1), -0x1p52 - 1);
  EXPECT_EQ(RoundedTo(DATA_TYPE_BOOL, 0.25), 1);
  EXPECT_THAT(Widened(DATA_TYPE_I16, Encoded(DATA_TYPE_I16, {{-32768, 7}})),
              ElementsAre(-32768, 7));
}

TEST(Formats, APrecisionIsShortForThreeFormats) {
  for (int number = 1; number <= v1::Precision_MAX; ++number) {
    Implementation implementation;
    implementation.set_precision(static_cast<v1::Precision>(number));
    EXPECT_TRUE(StateFormats(implementation));
    EXPECT_EQ(PrecisionOf(implementation.formats()), number);
  }
  Implementation implementation;
  EXPECT_FALSE(StateFormats(implementation));
  *implementation.mutable_formats() = FormatsOf(v1::PRECISION_F16);
  implementation.mutable_formats()->set_accumulator(DATA_TYPE_F16);
  EXPECT_FALSE(StateFormats(implementation));
}

}  // namespace
}  // namespace zooparity
