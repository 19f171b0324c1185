// A screen must pass what is healthy, and hand on to the rule whatever the report says it would.

#include <random>

#include "judge/executors/cpu/rules.h"
#include "models/zoo/stem.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity::audit {
namespace {

using Screening = std::optional<std::vector<Assessment>>;

struct Pass {
  const char* name;
  Opcode opcode;
  bool transpose_a = false;
  bool transpose_b = false;
};

// Two bands and a part of one, a part of a tile on each axis, and pixels that no window reads.
class BandScreen : public testing::TestWithParam<Pass> {
 protected:
  BandScreen() {
    operation_.set_opcode(GetParam().opcode);
    if (GetParam().opcode == MATRIX_PRODUCT || GetParam().opcode == MATRIX_PRODUCT_ADD) {
      DrawMatrices();
    } else {
      DrawImages();
    }
    healthy_ = Expected().exact;
    rms_ = std::sqrt(std::inner_product(healthy_.begin(), healthy_.end(), healthy_.begin(), 0.0) /
                     static_cast<double>(healthy_.size()));
    Record(healthy_);
  }

  void DrawImages() {
    const Slides window = {{3, 2, 1}, {2, 3, 0, 2}};
    const Nchw x({3, 70, 13, 14}), weight({150, 70, 3, 2}), y({3, 150, 7, 4});
    const Opcode opcode = GetParam().opcode;
    *operation_.mutable_attributes()->mutable_window() = window.ToWindow();
    evidence_.inputs = {Drawn(opcode == CONVOLUTION_BACKWARD_DATA ? y : x),
                        Drawn(opcode == CONVOLUTION_BACKWARD_WEIGHTS ? y : weight)};
    if (opcode == CONVOLUTION) evidence_.inputs.push_back(Drawn(Nchw({y.c})));
    evidence_.outputs = {Drawn(opcode == CONVOLUTION                 ? y
                               : opcode == CONVOLUTION_BACKWARD_DATA ? x
                                                                     : weight)};
  }

  void DrawMatrices() {
    const int64_t rows = 75, depth = 401, columns = 150;
    const Pass& pass = GetParam();
    Attributes& attributes = *operation_.mutable_attributes();
    attributes.set_transpose_a(pass.transpose_a);
    attributes.set_transpose_b(pass.transpose_b);
    const Nchw y({1, rows, columns});
    evidence_.inputs = {
        Drawn(pass.transpose_a ? Nchw({1, depth, rows}) : Nchw({1, rows, depth})),
        Drawn(pass.transpose_b ? Nchw({1, columns, depth}) : Nchw({1, depth, columns}))};
    evidence_.outputs = {Drawn(y)};
    if (pass.opcode != MATRIX_PRODUCT_ADD) return;
    evidence_.inputs.push_back(Drawn(Nchw({1, 1, columns})).BroadcastTo(y));
    attributes.mutable_coefficients()->Resize(2, 1);
  }

  Recorded Drawn(const Nchw& shape) {
    Values values(RowsOf(shape) * shape.c);
    for (double& value : values) value = static_cast<float>(engine_()) * 0x1p-31F - 1;
    return {shape, values};
  }

  void Record(Values values) {
    for (double& value : values) value = static_cast<float>(value);
    evidence_.outputs[0] = {evidence_.outputs[0].shape(), values};
  }
  void RecordWith(int64_t index, double error) {
    Values values = healthy_;
    values[index] += error;
    Record(values);
  }
  void RecordScaled(double factor) {
    Values values = healthy_;
    for (double& value : values) value *= factor;
    Record(values);
  }

  Expectation Expected() const {
    Expectation expected = ExpectationsOf(evidence_).front();
    expected.MakeWhole(evidence_.outputs[0]);
    return expected;
  }
  Screening Screened() const { return Screen(evidence_); }
  bool IsFound() const {
    return !Screened() && Assess(evidence_.outputs[0], Expected(), evidence_.rounding).IsFault();
  }

  std::mt19937 engine_;
  Operation operation_;
  Evidence evidence_{operation_, Rounding::Of(v1::PRECISION_FP32)};
  Values healthy_;
  double rms_;
};

TEST_P(BandScreen, PassesTheExactResultWithTheRulesFingerprint) {
  const Assessment screened = Screened().value().front(),
                   full = Assess(evidence_.outputs[0], Expected(), evidence_.rounding);
  EXPECT_TRUE(screened.by_bands);
  EXPECT_EQ(screened.fingerprint, full.fingerprint);
  EXPECT_NEAR(screened.relative_error / full.relative_error, 1, 0.2);
}

TEST_P(BandScreen, SeesAnyOneElement) {
  const int64_t size = std::ssize(healthy_);
  // A prime stride reaches every channel, row and column.
  for (int64_t index = size - 1; index >= 0; index -= 101) {
    RecordWith(index, 1e-3 * rms_);
    ASSERT_FALSE(Screened()) << index;
  }
  for (const double value : {NAN, INFINITY}) {
    RecordWith(0, value);
    EXPECT_FALSE(Screened()) << value;
  }
}

TEST_P(BandScreen, SeesTwoChannelsExchanged) {
  const Nchw shape = evidence_.outputs[0].shape();
  const bool is_filter = GetParam().opcode == CONVOLUTION_BACKWARD_WEIGHTS;
  for (int64_t c = 1; c < (is_filter ? shape.n : shape.c); ++c) {
    Values values = healthy_;
    const auto at = [&](int64_t channel) {
      return is_filter ? shape.Index(channel, 0) : shape.Index(0, channel);
    };
    std::swap(values[at(c - 1)], values[at(c)]);
    Record(values);
    ASSERT_FALSE(Screened()) << c;
  }
}

TEST_P(BandScreen, KeepsItsPromisesOfTheSmallestFaults) {
  for (const Rounding& rounding :
       {Rounding::Of(v1::PRECISION_FP32), Rounding::Of(v1::PRECISION_TF32),
        Rounding::Of(v1::PRECISION_FP32, ALGORITHM_WINOGRAD)}) {
    evidence_.rounding = rounding;
    Record(healthy_);
    const Assessment promise = Screened().value().front();
    RecordScaled(1 + promise.smallest_scale);
    EXPECT_TRUE(IsFound()) << promise.smallest_scale;
    for (int trial = 0; trial < 5; ++trial) {
      RecordWith(static_cast<int64_t>(engine_() % healthy_.size()),
                 promise.smallest_element * rms_);
      EXPECT_TRUE(IsFound()) << promise.smallest_element;
    }
  }
}

// Errors of random sign, each this share of its own bound.
TEST_P(BandScreen, IsNoLaxerThanTheRuleOnAnErrorInEveryElement) {
  for (const Rounding& rounding :
       {Rounding::Of(v1::PRECISION_FP32), Rounding::Of(v1::PRECISION_TF32),
        Rounding::Of(v1::PRECISION_FP32, ALGORITHM_FFT)}) {
    evidence_.rounding = rounding;
    const Expectation expected = Expected();
    for (const double share : {0.2, 1.0}) {
      Values values = healthy_;
      for (size_t i = 0; i < values.size(); ++i)
        values[i] +=
            (engine_() % 2 == 0 ? share : -share) * expected.limits.norm * expected.bound[i];
      Record(values);
      EXPECT_EQ(Screened().has_value(), share < 1)
          << rounding.product_unit << " " << rounding.transform_growth;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(
    Passes, BandScreen,
    testing::Values(Pass{"forward", CONVOLUTION}, Pass{"backward_data", CONVOLUTION_BACKWARD_DATA},
                    Pass{"backward_weights", CONVOLUTION_BACKWARD_WEIGHTS},
                    Pass{"matrices", MATRIX_PRODUCT}, Pass{"left_transposed", MATRIX_PRODUCT, true},
                    Pass{"right_transposed_with_bias", MATRIX_PRODUCT_ADD, false, true}),
    [](const auto& info) { return info.param.name; });

TEST(Screens, PassRealKernelsUnlessAFullAuditIsAskedFor) {
  const Graph graph = Around({10, 72, 8, 8}, [](GraphBuilder& builder, NodeId x) {
    x = builder.Convolution("wide", x, {130, Padded(3, 2), true});
    return builder.Dense("dense", builder.Flatten("flat", x), 210);
  });
  v1::Comparison request = TestRequest({"onednn", "onednn:layout=nchw"});
  for (const bool in_full : {false, true}) {
    request.set_full_audit(in_full);
    ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
    ASSERT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    // Three passes of two layers, in two steps of two sides.
    EXPECT_EQ(std::ranges::count_if(report.audits(), &v1::Audit::by_bands), in_full ? 0 : 24);
  }
}

// A weight gradient of many terms, whose dy has so few values that its bounds are wide.
class LongWeightGradient : public testing::Test {
 protected:
  // The more of a channel's dy are equal, the wider its bounds.
  void Draw(int distinct_values, bool equal_channels = false) {
    constexpr int64_t kPixels = 100, kChannels = 32;
    const Nchw x({4, 8, kPixels, kPixels}), dy({4, kChannels, kPixels, kPixels});
    Values images(RowsOf(x) * x.c), gradients(RowsOf(dy) * dy.c);
    for (double& value : images) value = static_cast<float>(engine_()) * 0x1p-31F - 1;
    for (double& value : gradients)
      value = static_cast<double>(engine_() % distinct_values) - (distinct_values - 1) / 2.0;
    for (int64_t n = 0; n < dy.n; ++n) {
      for (int64_t c = 1; equal_channels && c < dy.c; ++c)
        std::copy_n(&gradients[dy.Index(n, 0)], dy.pixels(), &gradients[dy.Index(n, c)]);
    }
    operation_.set_opcode(CONVOLUTION_BACKWARD_WEIGHTS);
    const Nchw filters({kChannels, x.c});
    evidence_.inputs = {{x, images}, {dy, gradients}};
    evidence_.outputs = {{filters, Values(kChannels * x.c)}};
    expected_ = ExpectationsOf(evidence_).front();
    Scale(1);
  }

  void Scale(double factor) {
    Values values = expected_->exact;
    for (double& value : values) value = static_cast<float>(value * factor);
    evidence_.outputs[0] = {evidence_.outputs[0].shape(), values};
  }
  Assessment InFull() const { return Assess(evidence_.outputs[0], *expected_, evidence_.rounding); }

  std::mt19937 engine_;
  Operation operation_;
  Evidence evidence_{operation_, Rounding::Of(v1::PRECISION_FP32)};
  std::optional<Expectation> expected_;
};

TEST_F(LongWeightGradient, PassesItsScreenOnlyIfAFactorOf1001WouldSurelyBeFound) {
  for (const auto& [distinct_values, equal_channels, passes] :
       {std::tuple(64, false, true), {3, false, false}, {64, true, true}}) {
    SCOPED_TRACE(testing::Message() << distinct_values << " " << equal_channels);
    Draw(distinct_values, equal_channels);
    const Screening screened = Screen(evidence_);
    ASSERT_EQ(screened.has_value(), passes) << InFull().smallest_scale;
    if (!passes) continue;
    const double promise = screened->front().smallest_scale;
    EXPECT_LE(promise, 1e-3);
    EXPECT_GE(promise, InFull().smallest_scale);
    for (const double factor : {1 + promise, 1 - promise, 1.001}) {
      Scale(factor);
      EXPECT_FALSE(Screen(evidence_)) << factor;
      EXPECT_TRUE(InFull().IsFault()) << factor;
    }
  }
}

// Its terms are all equal, and nearly cancel.
TEST(MatrixScreen, PassesNoProductInWhichAFactorOf1001MightGoUnseen) {
  constexpr int64_t kLength = 64, kDepth = 1024;
  Operation operation;
  operation.set_opcode(MATRIX_PRODUCT);
  const auto is_passed = [&](double mean) {
    Values a(kLength * kDepth);
    for (size_t i = 0; i < a.size(); ++i) a[i] = mean + (i % 2 == 0 ? 1 : -1);
    const Nchw y({1, kLength, kLength});
    return Screen({operation,
                   Rounding::Of(v1::PRECISION_FP32),
                   {{Nchw({1, kLength, kDepth}), a},
                    {Nchw({1, kDepth, kLength}), Values(a.size(), 1)}},
                   {{y, Values(kLength * kLength, mean * kDepth)}}})
        .has_value();
  };
  EXPECT_TRUE(is_passed(1));
  EXPECT_FALSE(is_passed(0x1p-11));
}

TEST(MaxPoolScreen, PassesOnlyTheFirstOfTiedMaxima) {
  Operation operation;
  operation.set_opcode(MAX_POOL_BACKWARD);
  *operation.mutable_attributes()->mutable_window() = Slides{.columns = {.size = 2}}.ToWindow();
  const auto passes = [&](const Values& dx) {
    const Recorded x(Nchw({1, 1, 1, 4}), {5, 5, 5, 7}), dy(Nchw({1, 1, 1, 3}), {1, 10, 100});
    return Screen({operation, Rounding::Of(v1::PRECISION_FP32), {x, dy, dy}, {{x.shape(), dx}}})
        .has_value();
  };
  EXPECT_TRUE(passes({1, 10, 0, 100}));
  EXPECT_FALSE(passes({0, 11, 0, 100}));
  EXPECT_FALSE(passes({1, 10, 100, 0}));
}

}  // namespace
}  // namespace zooparity::audit
