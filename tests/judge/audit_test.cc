#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "core/program/formats.h"
#include "core/recording/layout.h"
#include "judge/bounds/assess.h"
#include "judge/bounds/pattern.h"
#include "judge/executors/cpu/distance.h"
#include "judge/executors/cpu/rules.h"
#include "judge/rules/sums.h"

namespace zooparity::audit {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Assessment AssessFirst(const Operation& operation, const std::vector<Recorded>& inputs,
                       const Recorded& output, v1::Precision precision = v1::PRECISION_FP32,
                       Algorithm algorithm = ALGORITHM_DIRECT) {
  const Evidence evidence{operation, Rounding::Of(precision, algorithm), inputs, {output}};
  return Assess(output, ExpectationsOf(evidence).front(), evidence.rounding);
}

Recorded Row(const Values& values) { return {Nchw({1, 1, 1, std::ssize(values)}), values}; }

// Windows of two pixels, at every pixel.
v1::AuditOutcome MaxPoolGradient(const Values& x, const Values& dy, const Values& dx) {
  Operation operation;
  operation.set_opcode(MAX_POOL_BACKWARD);
  *operation.mutable_attributes()->mutable_window() = Slides{.columns = {.size = 2}}.ToWindow();
  return AssessFirst(operation, {Row(x), Row(dy), Row(dy)}, Row(dx)).outcome;
}

TEST(MaxPoolGradient, MayGoToAnyTiedMaximum) {
  for (const Values& dx :
       {Values{1, 10, 0, 100}, {0, 11, 0, 100}, {1, 0, 10, 100}, {0, 1, 10, 100}}) {
    EXPECT_EQ(MaxPoolGradient({5, 5, 5, 7}, {1, 10, 100}, dx), v1::AUDIT_OUTCOME_WITHIN_BOUND)
        << testing::PrintToString(dx);
  }
}

TEST(MaxPoolGradient, MayNotBeLostDoubledOrGivenToAnother) {
  for (const Values& dx : {Values{0, 10, 0, 100},
                           {1, 11, 10, 100},
                           {11, 0, 0, 100},
                           {6, 0, 0, 100},
                           {1, 10, 100, 0}}) {
    EXPECT_EQ(MaxPoolGradient({5, 5, 5, 7}, {1, 10, 100}, dx), v1::AUDIT_OUTCOME_BEYOND_BOUND)
        << testing::PrintToString(dx);
  }
}

TEST(ActivationGradient, MayTakeEitherSlopeAtACornerAndOnlyThere) {
  Operation operation;
  operation.set_opcode(ACTIVATION_BACKWARD);
  Activation& clip = *operation.mutable_attributes()->mutable_activation();
  clip.set_function(Activation::CLIP);
  clip.set_beta(6);
  const auto is_right = [&](const Values& dx) {
    const Recorded x = Row({0, 6, 5.999}), dy = Row({2, 2, 2});
    return !AssessFirst(operation, {x, x, dy}, Row(dx)).IsFault();
  };
  EXPECT_TRUE(is_right({0, 0, 2}));
  EXPECT_TRUE(is_right({2, 2, 2}));
  EXPECT_FALSE(is_right({1, 0, 2}));
  EXPECT_FALSE(is_right({0, 0, 0}));
}

Assessment Sum(const Values& a, const Values& b, const Values& sum) {
  Operation operation;
  operation.set_opcode(WEIGHTED_SUM);
  operation.mutable_attributes()->mutable_coefficients()->Resize(2, 1);
  return AssessFirst(operation, {Row(a), Row(b)}, Row(sum));
}

TEST(Assess, FindsTheWorstElementAndCountsTheWrongOnes) {
  const Assessment assessment = Sum({1, 2, 3, 4}, {1, 1, 1, 1}, {2, 3.001, 4.5, 5});
  EXPECT_EQ(assessment.outcome, v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(assessment.wrong_elements, 2);
  EXPECT_EQ(std::tuple(assessment.worst, assessment.worst_value, assessment.worst_exact),
            std::tuple(2, 4.5, 4));
}

TEST(Assess, NothingNonFinitePasses) {
  for (const double value : {kInfinity, -kInfinity, std::nan("")}) {
    const Assessment assessment = Sum({1, 2}, {1, 1}, {2, value});
    EXPECT_EQ(assessment.outcome, v1::AUDIT_OUTCOME_NON_FINITE);
    EXPECT_EQ(assessment.worst, 1);
  }
}

TEST(Assess, AnHonestOverflowIsNobodysFault) {
  EXPECT_EQ(Sum({3e38}, {3e38}, {kInfinity}).outcome, v1::AUDIT_OUTCOME_OVERFLOWED);
}

TEST(Assess, TheBoundFollowsTheTermsAndNotTheResult) {
  const Assessment cancelled = Sum({1e6}, {-1e6}, {0.05});
  EXPECT_EQ(cancelled.outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_TRUE(cancelled.zero_within_bound);
  EXPECT_EQ(Sum({1}, {-1}, {0.05}).outcome, v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

TEST(Assess, ASubnormalMayBeFlushed) {
  EXPECT_EQ(Sum({1e-39}, {1e-39}, {0}).outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND);
}

// Its values live as long as it does.
class RowInBf16 {
 public:
  explicit RowInBf16(const Values& values) : elements_(Encoded(DATA_TYPE_BF16, values)) {}

  Recorded recorded() const {
    const Shape shape = {1, 1, 1, std::ssize(elements_) / SizeOf(DATA_TYPE_BF16)};
    return {DATA_TYPE_BF16, shape, RowMajor(shape), elements_.data()};
  }

 private:
  std::vector<std::byte> elements_;
};

TEST(ActivationGradient, In16BitsMayTakeItsSlopeFromTheStoredResult) {
  Operation operation;
  operation.set_opcode(ACTIVATION_BACKWARD);
  operation.mutable_attributes()->mutable_activation()->set_function(Activation::TANH);
  const RowInBf16 x({3}), y({std::tanh(3)}), dy({1});
  const auto outcome = [&](double dx) {
    return AssessFirst(operation, {x.recorded(), y.recorded(), dy.recorded()},
                       RowInBf16({dx}).recorded())
        .outcome;
  };
  const double from_x = 1 - std::pow(std::tanh(3), 2), from_y = 1 - std::pow(y.recorded()[0], 2);
  EXPECT_EQ(outcome(from_x), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome(from_y), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome((from_x + from_y) / 2), v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

// The first element of x is the mean, so its y is 0 and the kernel's own y may have either sign.
TEST(FusedBatchNormGradient, MayPassOrStopWhereYIsZeroAndOnlyThere) {
  Operation operation;
  operation.set_opcode(BATCH_NORM_RELU_BACKWARD);
  operation.mutable_inputs()->Resize(7, 0);
  operation.mutable_outputs()->Resize(3, 0);
  const Values x = {3, 1, 5}, y = {0, 0, 1}, dy = {1, 10, 100};
  const auto one = [](double value) { return Recorded(Nchw({1, 1}), {value}); };
  const auto is_right = [&](const Values& passed, double dbeta) {
    const double dgamma = passed[2] - passed[1];
    Values dx(3);
    for (int i = 0; i < 3; ++i) dx[i] = (passed[i] - dbeta / 3 - (x[i] - 3) / 2 * dgamma / 3) / 2;
    const Evidence evidence{operation,
                            Rounding::Of(v1::PRECISION_FP32),
                            {Row(x), Row(dy), one(1), one(3), one(4), Row(y), one(0)},
                            {Row(dx), one(dgamma), one(dbeta)}};
    return std::ranges::none_of(ExpectationsOf(evidence), [&](const Expectation& expected) {
      return Assess(evidence.outputs[expected.output], expected, evidence.rounding).IsFault();
    });
  };
  EXPECT_TRUE(is_right({0, 0, 100}, 100));
  EXPECT_TRUE(is_right({1, 0, 100}, 101));
  EXPECT_FALSE(is_right({0, 0, 100}, 101));
  EXPECT_FALSE(is_right({0, 10, 100}, 110));
}

// So large a dgamma widens the bound on the first dx until either choice fits it.
TEST(FusedBatchNormGradient, MayCountATermOrNotWhereDxCannotTell) {
  Operation operation;
  operation.set_opcode(BATCH_NORM_RELU_BACKWARD);
  operation.mutable_inputs()->Resize(7, 0);
  operation.mutable_outputs()->Resize(3, 0);
  const auto one = [](double value) { return Recorded(Nchw({1, 1}), {value}); };
  const auto dbeta_is_right = [&](double dbeta) {
    const Evidence evidence{
        operation,
        Rounding::Of(v1::PRECISION_FP32),
        {Row({3, 1, 5}), Row({1, 0, 0}), one(1), one(3), one(4), Row({0, 0, 1}), one(0)},
        {Row({0.25 - dbeta / 6, 0, 0}), one(1e7), one(dbeta)}};
    return !Assess(evidence.outputs[2], ExpectationsOf(evidence)[1], evidence.rounding).IsFault();
  };
  EXPECT_TRUE(dbeta_is_right(0));
  EXPECT_TRUE(dbeta_is_right(1));
  EXPECT_FALSE(dbeta_is_right(100));
}

TEST(Pattern, OneElementThatIsAStepOffIsReducedPrecisionInASumAlone) {
  const RowInBf16 x({1, 2, 3, 4});
  const auto pattern = [&](Opcode opcode, double last) {
    Operation operation;
    operation.set_opcode(opcode);
    operation.mutable_attributes()->add_coefficients(1);
    const RowInBf16 y({1, 2, 3, last});
    const Evidence evidence{
        operation, Rounding::Of(v1::PRECISION_BF16), {x.recorded()}, {y.recorded()}};
    Expectation expected = ExpectationsOf(evidence).front();
    expected.MakeWhole(y.recorded());
    Tensor tensor;
    for (const int64_t length : {1, 1, 1, 4}) tensor.add_shape(length);
    return FindPattern(y.recorded(), tensor, expected, evidence.rounding).kind;
  };
  constexpr double kStep = 0x1p-5;
  EXPECT_EQ(pattern(WEIGHTED_SUM, 4 + kStep), v1::ERROR_PATTERN_NARROWER_FORMAT);
  EXPECT_EQ(pattern(WEIGHTED_SUM, 4 + 8 * kStep), v1::ERROR_PATTERN_ONE_ELEMENT);
  EXPECT_EQ(pattern(RESHAPE, 4 + kStep), v1::ERROR_PATTERN_ONE_ELEMENT);
}

TEST(Assess, ACopyMustBeExact) {
  Operation operation;
  operation.set_opcode(RESHAPE);
  const Assessment assessment =
      AssessFirst(operation, {Row({1, 2})}, Row({1, std::nextafter(2.0F, 3.0F)}));
  EXPECT_EQ(assessment.outcome, v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(assessment.worst, 1);
}

TEST(Assess, ATransformMayScaleAWeightGradientByAFewUnitsAndNoMore) {
  Operation operation;
  operation.set_opcode(DENSE_BACKWARD_WEIGHTS);
  constexpr int kChannels = 4096;
  Values dy(kChannels);
  std::iota(dy.begin(), dy.end(), kChannels);
  const auto outcome = [&](double units, Algorithm algorithm) {
    Values gradient = dy;
    for (double& value : gradient) value *= 1 - units * 0x1p-24;
    return AssessFirst(operation, {{Nchw({1, 1}), {1}}, {Nchw({1, kChannels}), dy}},
                       {Nchw({kChannels, 1}), gradient}, v1::PRECISION_FP32, algorithm)
        .outcome;
  };
  EXPECT_EQ(outcome(2, ALGORITHM_DIRECT), v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(outcome(4, ALGORITHM_FFT), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome(40, ALGORITHM_FFT), v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

TEST(Assess, Tf32RoundingPassesOnlyWhereItWasDeclared) {
  Operation operation;
  operation.set_opcode(DENSE);
  const Recorded x{Nchw({1, 1}), {1 + 0x1p-10 - 0x1p-23}}, truncated{Nchw({1, 1}), {1}};
  EXPECT_EQ(AssessFirst(operation, {x, x}, truncated, v1::PRECISION_TF32).outcome,
            v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(AssessFirst(operation, {x, x}, truncated).outcome, v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

TEST(Assess, OnlyATransformMayLeakErrorFromABrightPixel) {
  Operation operation;
  operation.set_opcode(CONVOLUTION);
  const auto outcome = [&](double leak, Algorithm algorithm) {
    Values x(10'000), y(x.size());
    x[0] = y[0] = 1;
    y[5] = leak;
    return AssessFirst(operation, {Row(x), Row({1})}, Row(y), v1::PRECISION_FP32, algorithm)
        .outcome;
  };
  EXPECT_EQ(outcome(1e-7, ALGORITHM_DIRECT), v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(outcome(1e-7, ALGORITHM_FFT), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome(1e-5, ALGORITHM_FFT), v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(outcome(1e-5, ALGORITHM_WINOGRAD), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome(1e-4, ALGORITHM_WINOGRAD), v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

TEST(Assess, OnlyATransformMayOverflowOnTheWayToAFiniteResult) {
  Operation operation;
  operation.set_opcode(CONVOLUTION);
  const auto outcome = [&](double x, Algorithm algorithm) {
    return AssessFirst(operation, {Row({x}), Row({1})}, Row({NAN}), v1::PRECISION_FP32, algorithm)
        .outcome;
  };
  EXPECT_EQ(outcome(3e36, ALGORITHM_FFT), v1::AUDIT_OUTCOME_OVERFLOWED);
  EXPECT_EQ(outcome(3e36, ALGORITHM_DIRECT), v1::AUDIT_OUTCOME_NON_FINITE);
  EXPECT_EQ(outcome(3e33, ALGORITHM_FFT), v1::AUDIT_OUTCOME_NON_FINITE);
}

template <typename Term>
BoundedValue BoundedSum(int64_t count, const Term& term) {
  Values terms(count);
  for (int64_t i = 0; i < count; ++i) terms[i] = term(i);
  const Operation operation;
  const Evidence evidence{operation, Rounding::Of(v1::PRECISION_FP32)};
  CpuExecutor executor(evidence);
  return SumsOfElements(executor, Row(terms), Nchw({1}), evidence.rounding)[0];
}

// One running sum in fp32 is the least accurate order that a healthy kernel may choose.
TEST(SumBound, CoversARunningSumOfAnyPeriodAndStaysSharpWithoutOne) {
  const Nchw shape({1, 1, 1, 100'000});
  std::mt19937 engine(1);
  for (const int64_t period : {1, 2, 3, 7, 16, 56, 500, 100'000}) {
    std::vector<float> cycle(period);
    for (float& value : cycle) value = static_cast<float>(engine()) * 0x1p-32F;
    const auto term = [&](int64_t i) { return cycle[i % period]; };
    float sum = 0;
    for (int64_t i = 0; i < shape.w; ++i) sum += term(i);
    const auto [exact, bound] = BoundedSum(shape.w, term);
    EXPECT_LT(std::abs(sum - exact), kChannelSum.norm * bound) << period;
    EXPECT_LT(bound / exact, period == shape.w ? 1e-4 : 2e-3) << period;
  }
}

// As at the border of a white image: the sum is zero, but on the way it is far from it.
TEST(SumBound, FollowsARunningSumThatStraysAndCancels) {
  const Nchw shape({1, 1, 1, 20'000});
  const auto term = [](int64_t i) { return i < 4000 ? 1.0F : i < 16'000 ? 1e-4F : -1.0003F; };
  float sum = 0;
  for (int64_t i = 0; i < shape.w; ++i) sum += term(i);
  const auto [exact, bound] = BoundedSum(shape.w, term);
  EXPECT_GT(std::abs(sum - exact), 1);
  EXPECT_LT(std::abs(sum - exact), 2 * bound);
}

v1::Divergence Distance(const Values& baseline, const Values& side, const Shape& shape,
                        DataType ulp_type) {
  return MeasureDistance({Nchw(shape), baseline}, {Nchw(shape), side}, shape, ulp_type);
}

TEST(Distance, GivesEachFigure) {
  const v1::Divergence divergence = Distance({3, 0, 0, 0}, {3, 0, 4, 0}, {2, 2}, DATA_TYPE_F32);
  EXPECT_DOUBLE_EQ(divergence.relative_l2(), 0.8);
  EXPECT_DOUBLE_EQ(divergence.cosine(), 0.6);
  EXPECT_EQ(divergence.max_abs(), 4);
  EXPECT_THAT(divergence.max_abs_at(), testing::ElementsAre(1, 0));
  EXPECT_EQ(std::pair(divergence.baseline_value(), divergence.side_value()), std::pair(0.0, 4.0));
}

TEST(Distance, CountsUlpsAcrossZero) {
  constexpr double kStep = std::numeric_limits<float>::denorm_min();
  EXPECT_EQ(Distance({-2 * kStep}, {3 * kStep}, {1}, DATA_TYPE_F32).max_ulp(), 5);
  EXPECT_EQ(Distance({-0.0}, {0.0}, {1}, DATA_TYPE_F32).max_ulp(), 0);
  EXPECT_EQ(Distance({-1}, {-1 - 0x1p-23}, {1}, DATA_TYPE_F32).max_ulp(), 1);
  EXPECT_EQ(Distance({1}, {1 + 0x1p-23}, {1}, DATA_TYPE_F64).max_ulp(), 1 << 29);
}

TEST(Distance, OfZeros) {
  const v1::Divergence both = Distance({0}, {0}, {1}, DATA_TYPE_F32);
  const v1::Divergence one = Distance({0}, {2}, {1}, DATA_TYPE_F32);
  EXPECT_EQ(std::pair(both.relative_l2(), both.cosine()), std::pair(0.0, 1.0));
  EXPECT_EQ(std::pair(one.relative_l2(), one.cosine()), std::pair(1.0, 0.0));
}

TEST(Distance, NanAgreesWithNothing) {
  const v1::Divergence divergence = Distance({1, NAN, 2}, {1, NAN, kInfinity}, {3}, DATA_TYPE_F32);
  EXPECT_TRUE(std::isnan(divergence.relative_l2()));
  EXPECT_EQ(std::pair(divergence.baseline_non_finite(), divergence.side_non_finite()),
            std::pair(1L, 2L));
  EXPECT_THAT(divergence.max_abs_at(), testing::ElementsAre(1));
}

TEST(MxnetError, GivesTheFigureOfTheOriginalFailure) {
  EXPECT_NEAR(kMxnetTestTraining.Share(Row({1, 0.584048}), Row({1, -0.051143})), 60.4286, 1e-4);
}

}  // namespace
}  // namespace zooparity::audit
