// The bounds of attention, against kernels that are written here in fp32.

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>
#include <vector>

#include "tests/support/fp32_sums.h"
#include "tests/support/recorded_operation.h"

namespace zooparity::audit {
namespace {

constexpr int64_t kHeads = 2, kQueries = 19, kKeys = 70, kFeatures = 24;
constexpr float kScale = 0.2F;

enum class Mask { kNone, kBias, kCausal, kDropout };
constexpr std::array kMaskNames = {"none", "bias", "causal", "dropout"};

// How a kernel computes. Only the first two members and the last have more than one healthy value.
struct Kernel {
  SumOrder order = SumOrder::kInLanes;
  // It takes this many keys at a time, and rescales its sums whenever their maximum grows.
  int64_t block = kKeys;
  float scale = kScale;
  int64_t dropped_keys = 0;
  // It reads the mask this many keys too early.
  int64_t mask_shift = 0;
  DataType probabilities = DATA_TYPE_F32;
  // A factor on the sum of dy y.
  float offset = 1;
  // Its backward pass reads the factors of the dropout this many keys too late.
  int64_t dropout_shift = 0;
  // Its backward pass multiplies the first query's weights by this.
  float first_weights = 1;
  // It makes zeros of subnormal weights, and of such products in its backward pass.
  bool flushes = false;
};

enum Result { kY, kLogSum, kDquery, kDkey, kDvalue, kResults };
using Results = std::array<Floats, kResults>;

class AttentionBounds : public testing::TestWithParam<Mask> {
 protected:
  // A larger `deviation` of the queries makes the softmax sharper.
  void Draw(int seed, double deviation = 1) {
    std::mt19937 engine(seed);
    query_ = DrawFloats(engine, kHeads * kQueries * kFeatures, 0, deviation);
    dy_ = DrawFloats(engine, kHeads * kQueries * kFeatures);
    key_ = DrawFloats(engine, kHeads * kKeys * kFeatures);
    value_ = DrawFloats(engine, kHeads * kKeys * kFeatures);
    mask_ = DrawFloats(engine, kQueries * kKeys, 0, GetParam() == Mask::kBias ? 1 : 0);
    for (int64_t i = 0; GetParam() == Mask::kCausal && i < kQueries; ++i)
      std::fill(&mask_[i * kKeys + 4 * i % (kKeys - 1) + 1], &mask_[i * kKeys] + kKeys, -INFINITY);
    dropout_ = DrawFloats(engine, kHeads * kQueries * kKeys);
    for (float& factor : dropout_)
      factor = GetParam() != Mask::kDropout ? 1 : static_cast<float>(factor > -1) / 0.84F;
  }

  // Each key of the first query gets the mask `level`, or twice that. Returns their weight.
  float MaskFirstQuery(float level) {
    for (int64_t key = 0; key < kKeys; ++key) mask_[key] = key % 2 == 0 ? level : 2 * level;
    return 2.0F / kKeys;
  }

  void ScaleDy(double factor) { dy_ = Scaled(dy_, factor); }

  // No query gives the last key a weight that is a normal number.
  void MaskLastKey() {
    for (int64_t query = 1; query <= kQueries; ++query) mask_[query * kKeys - 1] = -88;
  }

  Results Run(const Kernel& kernel) const {
    Results results;
    for (int64_t row = 0; row < kHeads * kQueries; ++row) Attend(kernel, row, results);
    for (int64_t head = 0; head < kHeads; ++head) RunBackward(kernel, head, results);
    return results;
  }

  // In the order of Result.
  std::vector<Assessment> Audit(const Results& results) const {
    const Shape queries = {1, kHeads, kQueries, kFeatures}, keys = {1, kHeads, kKeys, kFeatures},
                log_sums = {1, kHeads, kQueries};
    std::vector<Assessment> all;
    const auto audit = [&](Opcode opcode, std::vector<Shape> shapes, std::vector<Floats> tensors,
                           const std::vector<Shape>& outputs, Result first) {
      if (GetParam() != Mask::kNone) {
        shapes.push_back({1, 1, kQueries, kKeys});
        tensors.push_back(mask_);
      }
      if (GetParam() == Mask::kDropout) {
        shapes.push_back({1, kHeads, kQueries, kKeys});
        tensors.push_back(dropout_);
      }
      tensors.insert(tensors.end(), results.begin() + first,
                     results.begin() + first + outputs.size());
      Attributes attributes;
      attributes.add_coefficients(kScale);
      RecordedOperation operation(opcode, shapes, outputs, attributes);
      operation.WriteAll(tensors);
      std::ranges::move(operation.Audit(), std::back_inserter(all));
    };
    audit(ATTENTION, {queries, keys, keys}, {query_, key_, value_}, {queries, log_sums}, kY);
    audit(ATTENTION_BACKWARD, {queries, keys, keys, queries, log_sums, queries},
          {query_, key_, value_, results[kY], results[kLogSum], dy_}, {queries, keys, keys},
          kDquery);
    return all;
  }

  bool Fails(const Results& results, Result result) const {
    return Audit(results)[result].IsFault();
  }

 private:
  // Rows count through all heads.
  static float Dot(const Kernel& kernel, const Floats& a, int64_t a_row, const Floats& b,
                   int64_t b_row) {
    return SumIn(kernel.order, kFeatures,
                 [&](int64_t f) { return a[a_row * kFeatures + f] * b[b_row * kFeatures + f]; });
  }

  float Score(const Kernel& kernel, int64_t row, int64_t key) const {
    return kernel.scale * Dot(kernel, query_, row, key_, row / kQueries * kKeys + key) +
           mask_[row % kQueries * kKeys + std::max<int64_t>(key - kernel.mask_shift, 0)];
  }

  static float Flushed(const Kernel& kernel, float value) {
    return kernel.flushes && std::fpclassify(value) == FP_SUBNORMAL ? 0 : value;
  }

  static float Stored(const Kernel& kernel, float probability) {
    return Flushed(kernel, static_cast<float>(RoundedTo(kernel.probabilities, probability)));
  }

  void Attend(const Kernel& kernel, int64_t row, Results& results) const {
    const int64_t keys = kKeys - kernel.dropped_keys;
    const float* const values = &value_[row / kQueries * kKeys * kFeatures];
    float largest = -INFINITY, sum = 0;
    Floats y(kFeatures);
    for (int64_t first = 0; first < keys; first += kernel.block) {
      Floats weights(std::min(kernel.block, keys - first));
      for (int64_t j = 0; j < std::ssize(weights); ++j) weights[j] = Score(kernel, row, first + j);
      const float before = std::exchange(largest, std::max(largest, std::ranges::max(weights))),
                  shrink = std::exp(before - largest);
      for (float& weight : weights) weight = std::exp(weight - largest);
      sum = shrink * sum + SumIn(kernel.order, weights);
      for (int64_t f = 0; f < kFeatures; ++f) {
        y[f] = shrink * y[f] + SumIn(kernel.order, std::ssize(weights), [&](int64_t j) {
                 return Stored(kernel, weights[j]) * dropout_[row * kKeys + first + j] *
                        values[(first + j) * kFeatures + f];
               });
      }
    }
    for (const float total : y) results[kY].push_back(total / sum);
    results[kLogSum].push_back(largest + std::log(sum));
  }

  void RunBackward(const Kernel& kernel, int64_t head, Results& results) const {
    Floats weights, dscores;
    for (int64_t row = head * kQueries; row < (head + 1) * kQueries; ++row) {
      const float offset = kernel.offset * Dot(kernel, dy_, row, results[kY], row);
      for (int64_t j = 0; j < kKeys; ++j) {
        const float weight =
                        Stored(kernel, std::exp(Score(kernel, row, j) - results[kLogSum][row])) *
                        (row % kQueries == 0 ? kernel.first_weights : 1),
                    factor = dropout_[row * kKeys + (j + kernel.dropout_shift) % kKeys];
        weights.push_back(weight * factor);
        dscores.push_back(kernel.scale * weight *
                          (factor * Dot(kernel, dy_, row, value_, head * kKeys + j) - offset));
      }
    }
    // `left` has a row for each query, and is transposed unless the result has one too.
    const auto multiply = [&](const Floats& left, const Floats& right, Result result) {
      const bool by_queries = result == kDquery;
      const int64_t depth = by_queries ? kKeys : kQueries;
      for (int64_t i = 0; i < (by_queries ? kQueries : kKeys) * kFeatures; ++i) {
        results[result].push_back(SumIn(kernel.order, depth, [&](int64_t k) {
          return Flushed(kernel,
                         left[by_queries ? i / kFeatures * kKeys + k : k * kKeys + i / kFeatures] *
                             right[(head * depth + k) * kFeatures + i % kFeatures]);
        }));
      }
    };
    multiply(dscores, key_, kDquery);
    multiply(dscores, query_, kDkey);
    multiply(weights, dy_, kDvalue);
  }

  Floats query_, key_, value_, dy_, mask_, dropout_;
};

TEST_P(AttentionBounds, PassHealthyKernelsInAnyOrderOfSummation) {
  int seed = 0;
  for (const double deviation : {1, 20}) {
    for (const SumOrder order : kSumOrders) {
      Draw(++seed, deviation);
      for (const int64_t block : {kKeys, int64_t{16}}) {
        const std::vector<Assessment> assessments = Audit(Run({order, block}));
        ASSERT_EQ(assessments.size(), kResults);
        for (int result = 0; result < kResults; ++result) {
          EXPECT_EQ(assessments[result].outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND)
              << "seed " << seed << ", result " << result << ": " << assessments[result].ratio;
        }
      }
    }
  }
}

TEST_P(AttentionBounds, PassScoresSoLargeThatRoundingMovesTheirWeights) {
  for (const double deviation : {1e6, 1e7, 1e8, 1e9, 1e11}) {
    Draw(1, deviation);
    for (const SumOrder order : kSumOrders) {
      // The sum of dy y is rounded otherwise than that of dy and the chosen value.
      for (const Assessment& assessment : Audit(Run({.order = order, .offset = 1 + 0x1p-23F})))
        EXPECT_FALSE(assessment.IsFault()) << deviation << ": " << assessment.ratio;
    }
  }
}

TEST_P(AttentionBounds, PassAKernelThatFlushesSubnormalNumbers) {
  for (const double size_of_dy : {1e-37, 1e-36, 1e4}) {
    Draw(1, 0.1);
    ScaleDy(size_of_dy);
    if (GetParam() != Mask::kNone) MaskLastKey();
    for (const Assessment& assessment : Audit(Run({.flushes = true})))
      EXPECT_LT(assessment.ratio, 1) << size_of_dy << ", output " << assessment.output;
  }
}

TEST_P(AttentionBounds, FindASmallFactorOrOneStrayElementInEachResult) {
  Draw(100);
  const Results healthy = Run({});
  for (const Result result : {kY, kLogSum, kDquery, kDkey, kDvalue}) {
    Results scaled = healthy, stray = healthy;
    scaled[result] = Scaled(healthy[result], 1 + 5e-5);
    EXPECT_TRUE(Fails(scaled, result)) << result;
    stray[result][healthy[result].size() / 3] += 5e-5F;
    EXPECT_TRUE(Fails(stray, result)) << result;
  }
}

TEST_P(AttentionBounds, FindTheUsualMistakes) {
  Draw(200);
  const Results rescaled = Run({.scale = kScale * 1.0001F}),
                narrow = Run({.probabilities = DATA_TYPE_F16}), offset = Run({.offset = 1.001F});
  for (const Result result : {kY, kLogSum, kDquery, kDkey, kDvalue}) {
    EXPECT_TRUE(Fails(rescaled, result)) << result;
    EXPECT_EQ(Fails(narrow, result), result != kLogSum) << result;
    EXPECT_EQ(Fails(offset, result), result == kDquery || result == kDkey) << result;
  }
  // The causal mask hides the last key anyway.
  EXPECT_EQ(Fails(Run({.dropped_keys = 1}), kY), GetParam() != Mask::kCausal);
  EXPECT_EQ(Fails(Run({.mask_shift = 1}), kY),
            GetParam() == Mask::kBias || GetParam() == Mask::kCausal);
  for (const Result result : {kDquery, kDkey, kDvalue})
    EXPECT_EQ(Fails(Run({.dropout_shift = 1}), result), GetParam() == Mask::kDropout) << result;
}

TEST_P(AttentionBounds, CheckAQueryThatAHugeNumberMasksWhole) {
  if (GetParam() == Mask::kNone) return;
  for (const float level : {-1e9F, -1e38F}) {
    Draw(300);
    const Results right = Run({.first_weights = MaskFirstQuery(level)}), from_log_sum = Run({});
    for (const Result result : {kY, kLogSum, kDquery, kDkey, kDvalue}) {
      EXPECT_FALSE(Fails(right, result)) << result;
      EXPECT_EQ(Fails(from_log_sum, result), result >= kDquery) << result;
      Results stray = right;
      stray[result][0] *= 1.001F;
      EXPECT_NE(Audit(stray)[result].outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND) << result;
    }
    Results empty = Run({.first_weights = 0});
    for (int64_t row = 0; row < kHeads * kQueries; row += kQueries) {
      std::fill_n(&empty[kY][row * kFeatures], kFeatures, 0);
      empty[kLogSum][row] = 0;
    }
    EXPECT_TRUE(std::ranges::none_of(Audit(empty), &Assessment::IsFault));
  }
}

INSTANTIATE_TEST_SUITE_P(Masks, AttentionBounds,
                         testing::Values(Mask::kNone, Mask::kBias, Mask::kCausal, Mask::kDropout),
                         [](const auto& info) { return kMaskNames[info.index]; });

// With one key, its value's gradient is the sum of dy. The parts of two heads nearly cancel here.
TEST(SharedKeys, MayHaveThePartOfEachHeadRoundedToSixteenBits) {
  constexpr int64_t kPart = 1024;
  const Shape queries = {1, 1, 2 * kPart, 1}, keys = {1, 1, 1, 1};
  Floats dy(2 * kPart, 1);
  std::fill(dy.begin() + kPart, dy.end(), -1.0F);
  dy[0] = 4.5F;
  // The first part is 1027.5, which bf16 holds as 1024.
  const auto outcome = [&](int64_t groups, float dvalue) {
    Attributes attributes;
    attributes.add_coefficients(1);
    attributes.set_groups(groups);
    RecordedOperation operation(ATTENTION_BACKWARD,
                                {queries, keys, keys, queries, {1, 1, 2 * kPart}, queries},
                                {queries, keys, keys}, attributes, {DATA_TYPE_BF16, 16});
    operation.Write(5, dy);
    operation.Write(8, Floats{dvalue});
    return operation.Audit()[2].outcome;
  };
  EXPECT_EQ(outcome(2, 0), v1::AUDIT_OUTCOME_WITHIN_BOUND);
  EXPECT_EQ(outcome(2, 32), v1::AUDIT_OUTCOME_BEYOND_BOUND);
  EXPECT_EQ(outcome(1, 0), v1::AUDIT_OUTCOME_BEYOND_BOUND);
}

}  // namespace
}  // namespace zooparity::audit
