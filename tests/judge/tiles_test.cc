// The judge's loops, with each set of vector instructions that this machine has.

#include <numeric>
#include <random>

#include "core/recording/layout.h"
#include "judge/bounds/digest.h"
#include "judge/executors/cpu/audit.h"
#include "judge/executors/cpu/distance.h"
#include "judge/executors/cpu/executor.h"
#include "judge/rules/sums.h"
#include "server/engine/compare.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity::audit {
namespace {

class Tiles : public testing::TestWithParam<VectorLevel> {
 protected:
  void SetUp() override {
    if (GetParam() > BestVectorLevel()) GTEST_SKIP() << "this processor lacks the instructions";
    vector_level = GetParam();
  }
  void TearDown() override { vector_level = BestVectorLevel(); }

  Values Drawn(int64_t count) {
    Values values(count);
    for (double& value : values) value = static_cast<double>(engine_() % 2001) - 1000;
    return values;
  }

  std::mt19937 engine_;
};

Layout Blocked(const Shape& shape, std::initializer_list<std::pair<int, int64_t>> blocks) {
  Layout model = RowMajor(shape);
  for (const auto& [axis, size] : blocks) {
    Layout::Block& block = *model.add_blocks();
    block.set_axis(axis);
    block.set_size(size);
  }
  return LayoutLike(model, shape);
}

TEST_P(Tiles, AreTheSameInAnyLayoutAndType) {
  const Shape shape = {3, 43, 5, 9};
  const Values values = Drawn(ElementCount(shape));
  const Recorded plain(Nchw(shape), values);
  for (const Layout& layout : {RowMajor(shape), ChannelsLast(shape), Blocked(shape, {{1, 8}}),
                               Blocked(shape, {{1, 16}}), Blocked(shape, {{1, 16}, {0, 4}})}) {
    for (const DataType type : {DATA_TYPE_F32, DATA_TYPE_F64, DATA_TYPE_I32}) {
      SCOPED_TRACE(LayoutName(shape, layout) + " " + DataType_Name(type));
      // The padding is NaN.
      std::vector<std::byte> buffer(layout.capacity() * SizeOf(type), std::byte{0xff});
      TensorView(type, shape, layout, buffer.data()).Write(values);
      const Recorded recorded(type, shape, layout, buffer.data());
      EXPECT_EQ(recorded.values(), values);
      EXPECT_EQ(DigestOf(recorded), DigestOf(plain));
      EXPECT_EQ(MeasureDistance(recorded, plain, shape, DATA_TYPE_F32).max_abs(), 0);
    }
  }
}

TEST_P(Tiles, ADigestSeesAChangeAndAnExchange) {
  const Nchw shape({2, 20, 7, 3});
  const Values values = Drawn(RowsOf(shape) * shape.c);
  const uint64_t digest = DigestOf({shape, values});
  for (size_t i = 1; i < values.size(); ++i) {
    Values changed = values, exchanged = values;
    changed[i] = std::nextafter(changed[i], INFINITY);
    std::swap(exchanged[i], exchanged[i - 1]);
    ASSERT_NE(DigestOf({shape, changed}), digest) << i;
    ASSERT_EQ(DigestOf({shape, exchanged}) == digest, exchanged == values) << i;
  }
}

TEST_P(Tiles, ADigestIsThatOfStoredReportsOfTheSameMethod) {
  const Nchw shape({2, 20, 7, 3});
  Values values(RowsOf(shape) * shape.c);
  std::iota(values.begin(), values.end(), -99.5);
  EXPECT_EQ(std::pair(kFingerprintMethod, DigestOf({shape, values})),
            std::pair(1, uint64_t{14445246452554522186U}));
}

TEST_P(Tiles, SumsOverAnyAxesAreThoseOfAPlainLoop) {
  const Nchw shape({3, 18, 5, 7});
  const Recorded x(shape, Drawn(RowsOf(shape) * shape.c));
  const Operation operation;
  const Evidence evidence{operation, Rounding::Of(v1::PRECISION_FP32)};
  CpuExecutor executor(evidence);
  for (int axes = 0; axes < 16; ++axes) {
    const auto length = [axes](int axis, int64_t whole) {
      return (axes >> axis & 1) == 1 ? whole : 1;
    };
    const Nchw kept(
        {length(0, shape.n), length(1, shape.c), length(2, shape.h), length(3, shape.w)});
    const Recorded factor(kept, Drawn(RowsOf(kept) * kept.c));
    Values expected(factor.size()), sums;
    shape.ForEachWith(kept, [&](int64_t i, int64_t j) { expected[j] += x[i] * factor[j]; });
    for (const BoundedValue& sum :
         std::span(SumsOfProducts(executor, x, factor, kept, evidence.rounding), expected.size()))
      sums.push_back(sum.exact);
    EXPECT_EQ(sums, expected) << axes;
  }
}

TEST_P(Tiles, SamplesOfAnyLengthHaveThePairsOfAPlainCount) {
  for (int64_t terms = 32; terms < 9000; terms += terms / 4) {
    Samples samples(kLanes + 1, terms);
    Values taken;
    samples.TakeEach(kLanes, [&](int64_t /*position*/) {
      return taken.emplace_back(static_cast<double>(engine_() % 41) - 20);
    });
    samples.Sort();
    double pairs = 0, close = 0;
    for (size_t i = 0; i < taken.size(); ++i) {
      for (size_t j = 0; j < i; ++j, ++pairs)
        close += taken[i] * taken[j] != 0 && std::abs(taken[i] - taken[j]) <= 2;
    }
    EXPECT_NEAR(samples.PairsIn(kLanes, 2).share, close / pairs, 1e-12) << terms;
  }
}

// Most tiles are passed over in the search for the worst element.
TEST_P(Tiles, TheWorstOfManyElementsIsFoundWhereverItLies) {
  const Nchw shape({4, 40, 30, 30});
  const Values exact = Drawn(RowsOf(shape) * shape.c);
  const Operation operation;
  const Evidence evidence{operation, Rounding::Of(v1::PRECISION_FP32), {}, {{shape, exact}}};
  Expectation expected(evidence, 0, kProductSum);
  expected.exact = exact;
  std::ranges::fill(expected.bound, 1);
  for (const double error : {5.0, 9.5, 11.0}) {
    Values values = exact;
    for (double& value : values) value += static_cast<double>(engine_() % 100) / 1000;
    const auto index = static_cast<int64_t>(engine_() % values.size());
    values[index] = exact[index] + error;
    const Assessment assessment = Assess({shape, values}, expected, evidence.rounding);
    EXPECT_DOUBLE_EQ(assessment.ratio, error / 10);
    EXPECT_EQ(std::pair(assessment.worst, assessment.wrong_elements),
              std::pair(index, error > 10 ? 1L : 0L));
    const Shape axes = {shape.n, shape.c, shape.h, shape.w};
    EXPECT_THAT(MeasureDistance({shape, exact}, {shape, values}, axes, DATA_TYPE_F32).max_abs_at(),
                testing::ElementsAreArray(CoordinatesOf(index, axes)));
  }
}

TEST_P(Tiles, EveryRulePassesTheReference) {
  for (const Graph& graph : {GraphOfEveryKind(), GraphOfOtherKinds()}) {
    ASSERT_OK_AND_ASSIGN(Job job, TestJob(graph, TestRequest({"reference", "reference"})));
    ASSERT_OK_AND_ASSIGN(const auto run, ReferenceRun::Start(std::move(job)));
    ASSERT_OK(run->Step(0));
    for (int index = 0; index < run->recording().program().operations_size(); ++index) {
      for (const Assessment& assessment : AuditOperation(run->recording(), index))
        EXPECT_EQ(assessment.outcome, v1::AUDIT_OUTCOME_WITHIN_BOUND) << index;
    }
  }
}

std::string LevelName(const testing::TestParamInfo<VectorLevel>& info) {
  return std::array{"baseline", "avx2", "avx512"}[static_cast<int>(info.param)];
}

INSTANTIATE_TEST_SUITE_P(Levels, Tiles,
                         testing::Values(VectorLevel::kBaseline, VectorLevel::kAvx2,
                                         VectorLevel::kAvx512),
                         LevelName);

}  // namespace
}  // namespace zooparity::audit
