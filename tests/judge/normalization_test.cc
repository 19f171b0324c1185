// The bounds of normalisation, in both its spellings, against kernels that are written here in
// fp32.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "tests/support/fp32_sums.h"
#include "tests/support/recorded_operation.h"

namespace zooparity::audit {
namespace {

constexpr float kEpsilon = 1e-4F;

struct Kind {
  const char* name;
  Shape x, statistics, gamma;
  // BATCH_NORM_* in place of NORMALIZE*.
  bool records_variance = false;
};

enum class Variance { kTwoPasses, kWelford, kMeanOfSquares };

// How a kernel computes. Only the first three members have more than one healthy value.
struct Kernel {
  SumOrder order = SumOrder::kInLanes;
  Variance variance = Variance::kTwoPasses;
  // It folds the mean into the shift. Where the spelling allows, it also sums dy x and dy apart.
  bool centers_last = false;
  float epsilon = kEpsilon;
  int64_t dropped_terms = 0;
  int64_t divisor_less = 0;
};

enum Result { kY, kMean, kSpread, kDx, kDgamma, kDbeta, kResults };
using Results = std::array<Floats, kResults>;

class NormalizationBounds : public testing::TestWithParam<Kind> {
 protected:
  NormalizationBounds() : groups_(MembersOf(kind_.statistics)), of_gamma_(MembersOf(kind_.gamma)) {
    group_of_ = OwnersOf(groups_);
    gamma_of_ = OwnersOf(of_gamma_);
  }

  void Draw(int seed, double mean) {
    std::mt19937 engine(seed);
    x_ = DrawFloats(engine, ElementCount(kind_.x), mean);
    dy_ = DrawFloats(engine, ElementCount(kind_.x), 0.1);
    gamma_ = DrawFloats(engine, ElementCount(kind_.gamma), 1, 0.25);
    beta_ = DrawFloats(engine, ElementCount(kind_.gamma), 0, 0.25);
  }

  Results Run(const Kernel& kernel) const {
    Results results;
    Floats inverses;
    for (const Indices& group : groups_) {
      const auto [mean, variance] = Moments(kernel, group);
      results[kMean].push_back(mean);
      inverses.push_back(1 / std::sqrt(variance + kernel.epsilon));
      results[kSpread].push_back(kind_.records_variance ? variance : inverses.back());
    }
    for (size_t i = 0; i < x_.size(); ++i) {
      const float mean = results[kMean][group_of_[i]], beta = beta_[gamma_of_[i]],
                  scale = gamma_[gamma_of_[i]] * inverses[group_of_[i]];
      results[kY].push_back(kernel.centers_last ? x_[i] * scale + (beta - mean * scale)
                                                : (x_[i] - mean) * scale + beta);
    }
    RunBackward(kernel, inverses, results);
    return results;
  }

  // In the order of Result.
  std::vector<Assessment> Audit(const Results& results) const {
    const auto& [y, mean, spread, dx, dgamma, dbeta] = results;
    const Shape &x = kind_.x, vector = {x[1]},
                &statistics = kind_.records_variance ? vector : kind_.statistics,
                &gamma = kind_.records_variance ? vector : kind_.gamma;
    std::vector<Assessment> all;
    const auto audit = [&](Opcode opcode, const std::vector<Shape>& inputs,
                           const std::vector<Shape>& outputs, const std::vector<Floats>& tensors) {
      Attributes attributes;
      attributes.set_epsilon(kEpsilon);
      if (opcode == FORMULA_SUM) attributes.set_formula("x0");
      RecordedOperation operation(opcode, inputs, outputs, attributes);
      operation.WriteAll(tensors);
      std::ranges::move(operation.Audit(), std::back_inserter(all));
    };
    audit(kind_.records_variance ? BATCH_NORM_TRAINING : NORMALIZE, {x, gamma, gamma},
          {x, statistics, statistics}, {x_, gamma_, beta_, y, mean, spread});
    if (kind_.records_variance) {
      audit(BATCH_NORM_BACKWARD, {x, x, gamma, statistics, statistics}, {x, gamma, gamma},
            {x_, dy_, gamma_, mean, spread, dx, dgamma, dbeta});
      return all;
    }
    audit(NORMALIZE_BACKWARD_DATA, {x, x, gamma, statistics, statistics}, {x},
          {x_, dy_, gamma_, mean, spread, dx});
    audit(NORMALIZE_BACKWARD_SCALE, {x, x, statistics, statistics}, {gamma},
          {x_, dy_, mean, spread, dgamma});
    audit(FORMULA_SUM, {x}, {gamma}, {dy_, dbeta});
    return all;
  }

  bool Fails(const Results& results, Result result) const {
    return Audit(results)[result].IsFault();
  }

  Kind kind_ = GetParam();

 private:
  // For each element of `part`, the elements of x that share it.
  std::vector<Indices> MembersOf(const Shape& part) const {
    std::vector<Indices> members(ElementCount(part));
    Nchw(kind_.x).ForEachWith(Nchw(part), [&](int64_t i, int64_t j) { members[j].push_back(i); });
    return members;
  }
  Indices OwnersOf(const std::vector<Indices>& members) const {
    Indices owners(ElementCount(kind_.x));
    for (int64_t j = 0; j < std::ssize(members); ++j) {
      for (const int64_t i : members[j]) owners[i] = j;
    }
    return owners;
  }

  template <typename Term>
  static float Sum(const Kernel& kernel, const Indices& members, const Term& term) {
    return SumIn(kernel.order, std::ssize(members) - kernel.dropped_terms,
                 [&](int64_t k) { return term(members[k]); });
  }

  std::pair<float, float> Moments(const Kernel& kernel, const Indices& group) const {
    const auto count = static_cast<float>(group.size()),
               divisor = count - static_cast<float>(kernel.divisor_less);
    if (kernel.variance == Variance::kWelford) {
      float mean = 0, squares = 0, seen = 0;
      for (const int64_t i : group) {
        const float step = x_[i] - mean;
        mean += step / ++seen;
        squares += step * (x_[i] - mean);
      }
      return {mean, squares / divisor};
    }
    const float mean = Sum(kernel, group, [&](int64_t i) { return x_[i]; }) / count,
                center = kernel.variance == Variance::kTwoPasses ? mean : 0,
                squares = Sum(kernel, group,
                              [&](int64_t i) { return (x_[i] - center) * (x_[i] - center); });
    return {mean, squares / divisor - (mean - center) * mean};
  }

  void RunBackward(const Kernel& kernel, const Floats& inverses, Results& results) const {
    const auto mean = [&](int64_t i) { return results[kMean][group_of_[i]]; };
    const auto inverse = [&](int64_t i) { return inverses[group_of_[i]]; };
    // The sum of factor(i) (x - mean) inverse.
    const auto project = [&](const Indices& members, const auto& factor) {
      if (!kernel.centers_last || kind_.records_variance)
        return Sum(kernel, members,
                   [&](int64_t i) { return factor(i) * (x_[i] - mean(i)) * inverse(i); });
      return Sum(kernel, members, [&](int64_t i) { return factor(i) * x_[i] * inverse(i); }) -
             Sum(kernel, members, [&](int64_t i) { return factor(i) * mean(i) * inverse(i); });
    };
    const auto dy = [&](int64_t i) { return dy_[i]; };
    const auto scaled_dy = [&](int64_t i) { return dy_[i] * gamma_[gamma_of_[i]]; };
    for (const Indices& members : of_gamma_) {
      results[kDgamma].push_back(project(members, dy));
      results[kDbeta].push_back(Sum(kernel, members, dy));
    }
    results[kDx].resize(x_.size());
    for (size_t j = 0; j < groups_.size(); ++j) {
      const Indices& group = groups_[j];
      const float count = static_cast<float>(std::ssize(group) - kernel.divisor_less),
                  offset = kind_.records_variance ? gamma_[j] * results[kDbeta][j]
                                                  : Sum(kernel, group, scaled_dy),
                  slope = kind_.records_variance ? gamma_[j] * results[kDgamma][j]
                                                 : project(group, scaled_dy);
      for (const int64_t i : group)
        results[kDx][i] = inverse(i) * (scaled_dy(i) - offset / count -
                                        (x_[i] - mean(i)) * inverse(i) * slope / count);
    }
  }

  std::vector<Indices> groups_, of_gamma_;
  Indices group_of_, gamma_of_;
  Floats x_, dy_, gamma_, beta_;
};

TEST_P(NormalizationBounds, PassHealthyKernelsInAnyOrderOfSummation) {
  int seed = 0;
  for (const double mean : {0, 1, 100}) {
    for (const SumOrder order : kSumOrders) {
      Draw(++seed, mean);
      for (const Kernel& kernel : {Kernel{order}, Kernel{order, Variance::kWelford, true}}) {
        const std::vector<Assessment> assessments = Audit(Run(kernel));
        ASSERT_EQ(assessments.size(), kResults);
        for (int result = 0; result < kResults; ++result) {
          EXPECT_EQ(assessments[result].outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND)
              << "seed " << seed << ", result " << result << ": " << assessments[result].ratio;
        }
      }
    }
  }
}

TEST_P(NormalizationBounds, FindASmallFactorOrOneStrayElementInEachResult) {
  Draw(100, 1);
  const Results healthy = Run({});
  const std::vector<Assessment> promises = Audit(healthy);
  for (const Result result : {kY, kMean, kSpread, kDx, kDgamma, kDbeta}) {
    SCOPED_TRACE(result);
    const Assessment& promise = promises[result];
    // Where the sums that go into dx are not recorded, its bound has theirs in it.
    const double of_dx = kind_.records_variance ? 3e-6 : 6e-6;
    EXPECT_LT(promise.smallest_scale, result == kY ? 3e-6 : result == kDx ? of_dx : 1e-4);
    EXPECT_LT(promise.smallest_element, result == kY ? 3e-5 : result == kDx ? 10 * of_dx : 3e-4);
    Results scaled = healthy, stray = healthy;
    scaled[result] = Scaled(healthy[result], 1 + promise.smallest_scale);
    EXPECT_TRUE(Fails(scaled, result));
    const Floats& values = healthy[result];
    const double rms =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                  static_cast<double>(values.size()));
    stray[result].back() += static_cast<float>(promise.smallest_element * rms);
    EXPECT_TRUE(Fails(stray, result));
  }
}

TEST_P(NormalizationBounds, FindTheUsualMistakes) {
  Draw(200, 1);
  const Results dropped = Run({.dropped_terms = 1}), unbiased = Run({.divisor_less = 1});
  for (const Result result : {kMean, kDgamma, kDbeta})
    EXPECT_TRUE(Fails(dropped, result)) << result;
  for (const Result result : {kSpread, kDx}) EXPECT_TRUE(Fails(unbiased, result)) << result;
  EXPECT_TRUE(Fails(Run({.epsilon = 0}), kind_.records_variance ? kY : kSpread));
  Draw(201, 100);
  EXPECT_TRUE(Fails(Run({.variance = Variance::kMeanOfSquares}), kSpread));
}

TEST_P(NormalizationBounds, ChargeAWrongStatisticToItAloneAndNotToY) {
  Draw(300, 1);
  const Results results = Run({.dropped_terms = 1});
  EXPECT_TRUE(Fails(results, kMean));
  EXPECT_FALSE(Fails(results, kY));
}

class LongBatchNorm : public NormalizationBounds {};

TEST_P(LongBatchNorm, ChargesASumThatDxContradictsToThatSum) {
  Draw(1, 0);
  const Results healthy = Run({.order = SumOrder::kPairwise});
  for (const Result wrong : {kDgamma, kDbeta, kDx}) {
    int found = 0;
    for (const double error : {1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3}) {
      Results results = healthy;
      results[wrong] = Scaled(results[wrong], 1 + error);
      found += Fails(results, wrong);
      for (const Result other : {kDgamma, kDbeta, kDx}) {
        EXPECT_TRUE(other == wrong || !Fails(results, other))
            << wrong << " by " << error << " fails " << other;
      }
    }
    EXPECT_GT(found, 1) << wrong;
  }
}

INSTANTIATE_TEST_SUITE_P(Kinds, LongBatchNorm,
                         testing::Values(Kind{
                             "long", {4, 2, 256, 256}, {1, 2, 1, 1}, {1, 2, 1, 1}, true}),
                         [](const auto& info) { return info.param.name; });

const Shape kImages = {4, 18, 9, 11}, kChannels = {1, 18, 1, 1};

INSTANTIATE_TEST_SUITE_P(Kinds, NormalizationBounds,
                         testing::Values(Kind{"batch_with_variance", kImages, kChannels, kChannels,
                                              true},
                                         Kind{"batch", kImages, kChannels, kChannels},
                                         Kind{"instance", kImages, {4, 18, 1, 1}, kChannels},
                                         Kind{"layer", {21, 384}, {21, 1}, {1, 384}},
                                         Kind{"group", {3, 4, 5, 77}, {3, 4, 1, 1}, {1, 4, 5, 1}}),
                         [](const auto& info) { return info.param.name; });

// Of a constant channel, from a kernel whose variance and output are NaN.
std::vector<Assessment> AuditNanVariance(Opcode opcode, float mean) {
  const Shape x = {2, 1, 4}, one = opcode == NORMALIZE ? Shape{1, 1, 1} : Shape{1};
  Attributes attributes;
  attributes.set_epsilon(kEpsilon);
  RecordedOperation operation(opcode, {x, one, one}, {x, one, one}, attributes);
  operation.WriteAll({Floats(8, mean), {1}, {0}, Floats(8, NAN), {mean}, {NAN}});
  return operation.Audit();
}

TEST(NormalizationAtTheEndOfTheRange, AVarianceMayOverflowOnlyIfTheSquareOfItsMeanDoes) {
  for (const Opcode opcode : {BATCH_NORM_TRAINING, BATCH_NORM_RELU_TRAINING, NORMALIZE}) {
    SCOPED_TRACE(Opcode_Name(opcode));
    const std::vector<Assessment> huge = AuditNanVariance(opcode, 2e19F);
    EXPECT_EQ(huge[kSpread].outcome, v1::AUDIT_OUTCOME_OVERFLOWED);
    EXPECT_FALSE(huge[kY].IsFault());
    EXPECT_TRUE(AuditNanVariance(opcode, 1e19F)[kSpread].IsFault());
  }
}

// The gradient of one row of deviations of about this size, with or without its last term.
Assessment AuditRowGradient(float deviation, bool drops_projection) {
  constexpr int64_t kLength = 6;
  const Floats normalized = {-1, 1, -1, 1, -1, 1}, dy = {3, 5, 2, 7, 1, 6};
  // The means of dy, and of its products with the normalised row.
  constexpr float kOffset = 4, kSlope = 2;
  Floats x, dx;
  for (int64_t i = 0; i < kLength; ++i) {
    x.push_back(normalized[i] * deviation);
    dx.push_back((dy[i] - kOffset - (drops_projection ? 0 : normalized[i] * kSlope)) / deviation);
  }
  const Shape row = {1, kLength}, one = {1, 1};
  RecordedOperation operation(NORMALIZE_BACKWARD_DATA, {row, row, row, one, one}, {row}, {});
  operation.WriteAll({x, dy, Floats(kLength, 1), {0}, {1 / deviation}, dx});
  return operation.Audit().front();
}

TEST(NormalizationAtTheEndOfTheRange,
     AGradientHasNoVerdictIfTheCubeOfItsInverseMayHaveUnderflowed) {
  for (const float deviation : {0x1p41F, 0x1p43F}) {
    EXPECT_EQ(AuditRowGradient(deviation, /*drops_projection=*/false).outcome,
              v1::AUDIT_OUTCOME_WITHIN_BOUND);
  }
  EXPECT_TRUE(AuditRowGradient(0x1p41F, /*drops_projection=*/true).IsFault());
  EXPECT_EQ(AuditRowGradient(0x1p43F, /*drops_projection=*/true).outcome,
            v1::AUDIT_OUTCOME_OVERFLOWED);
}

}  // namespace
}  // namespace zooparity::audit
