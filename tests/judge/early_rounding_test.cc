// A 16-bit sum that was rounded early is an observation, and nothing else that is wrong may be.

#include "judge/rules/early_rounding.h"

#include <bit>
#include <cmath>
#include <deque>
#include <fstream>
#include <random>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "core/program/formats.h"
#include "core/program/program.h"
#include "core/recording/layout.h"
#include "core/recording/recording_file.h"
#include "judge/executors/cpu/audit.h"
#include "judge/rules/rules.h"
#include "models/zoo/stem.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity::audit {
namespace {

enum class Outcome { kRight, kObservation, kFinding };

// A dense layer of 16 bits, whose result a test works out as some kernel would.
class EarlyRounding : public testing::TestWithParam<DataType> {
 protected:
  static constexpr int64_t kRows = 64, kChannels = 128;

  static double Rounded(double value) { return RoundedTo(GetParam(), value); }
  static double Unit() { return FormatOf(GetParam()).unit(); }

  Recorded Stored(const Nchw& shape, const Values& values) {
    return {GetParam(), shape.axes(), RowMajor(shape.axes()),
            buffers_.emplace_back(Encoded(GetParam(), values)).data()};
  }

  Values Drawn(int64_t count, double mean = 0, double deviation = 1) {
    std::normal_distribution<double> normal(mean, deviation);
    Values values(count);
    for (double& value : values) value = Rounded(normal(engine_));
    return values;
  }

  void Draw(int64_t terms, double mean = 0, double deviation = 1) {
    terms_ = terms;
    x_ = Drawn(kRows * terms, mean, deviation);
    weight_ = Drawn(kChannels * terms, mean, deviation);
  }

  // The running sum is rounded after each `stretch` of terms, and the bias is added to that.
  Values Sums(int64_t stretch) const {
    Values y(kRows * kChannels);
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      for (int64_t k = 0; k < terms_; ++k) {
        y[i] += x_[i / kChannels * terms_ + k] * weight_[i % kChannels * terms_ + k];
        if ((k + 1) % stretch == 0) y[i] = Rounded(y[i]);
      }
      y[i] += bias_[i % kChannels];
    }
    return y;
  }
  Values ExactSums() const { return Sums(terms_ + 1); }

  Outcome Judged(const Operation& operation, std::vector<Recorded> inputs, const Recorded& result) {
    const Evidence evidence{
        operation, Rounding::Of(v1::PRECISION_FP32), std::move(inputs), {result}};
    Expectation expected = ExpectationsOf(operation.opcode(), evidence).front();
    expected.MakeWhole(result);
    const Assessment strict = Assess(result, expected, evidence.rounding);
    units_ = strict.relative_error / Unit();
    if (!strict.IsFault()) return Outcome::kRight;
    const std::optional<Assessment> observed = AsRoundedEarly(evidence, expected, strict);
    if (!observed) return Outcome::kFinding;
    observed_ = *observed;
    return Outcome::kObservation;
  }

  Outcome Judged(const Values& y) {
    Operation operation;
    operation.set_opcode(DENSE);
    return Judged(operation,
                  {Stored(Nchw({kRows, terms_}), x_), Stored(Nchw({kChannels, terms_}), weight_),
                   Stored(Nchw({kChannels}), bias_)},
                  Stored(Nchw({kRows, kChannels}), y));
  }

  static Values Scaled(Values values, double factor) {
    for (double& value : values) value *= factor;
    return values;
  }
  double Rms() const { return std::sqrt(static_cast<double>(terms_)); }

  std::mt19937 engine_;
  std::deque<std::vector<std::byte>> buffers_;
  int64_t terms_ = 0;
  Values x_, weight_, bias_ = Values(kChannels);
  // Of the result last judged, and of the last observation.
  double units_ = 0;
  Assessment observed_;
};

TEST_P(EarlyRounding, IsAnObservationUpToFourUnits) {
  Draw(128);
  EXPECT_EQ(Judged(ExactSums()), Outcome::kRight);
  for (const int64_t stretch : {64, 8, 1}) {
    EXPECT_EQ(Judged(Sums(stretch)), Outcome::kObservation) << stretch;
    EXPECT_NEAR(observed_.ratio, units_ / 4, 1e-9);
    EXPECT_GT(observed_.strict_ratio, 1);
  }
  EXPECT_GT(units_, 3);
  Draw(224);
  EXPECT_EQ(Judged(Sums(1)), Outcome::kFinding);
  EXPECT_LT(units_, 5);
}

TEST_P(EarlyRounding, MayComeBeforeABiasOfAnySize) {
  Draw(16);
  for (const double size : {4.0, Unit(), Unit() / 8}) {
    bias_ = Drawn(kChannels, size, size / 4);
    EXPECT_EQ(Judged(Sums(terms_)), Outcome::kObservation) << size;
  }
}

TEST_P(EarlyRounding, MayRepeatAFewErrorsAsOnAFlatImage) {
  for (int trial = 0; trial < 5; ++trial) {
    Draw(16);
    for (int64_t i = terms_; i < std::ssize(x_); ++i) x_[i] = x_[i % terms_];
    for (int64_t i = 32 * terms_; i < std::ssize(weight_); ++i)
      weight_[i] = weight_[i % (32 * terms_)];
    EXPECT_EQ(Judged(Sums(2)), Outcome::kObservation);
    EXPECT_EQ(Judged(Scaled(ExactSums(), 1 + Unit())), Outcome::kFinding);
  }
}

TEST_P(EarlyRounding, ExcusesNoConstantFactor) {
  Draw(64);
  for (const double units : {-3.0, -1.0, 0.25, 1.0, 3.0}) {
    EXPECT_EQ(Judged(Scaled(ExactSums(), 1 + units * Unit())), Outcome::kFinding) << units;
    EXPECT_LT(units_, 4);
  }
  for (const double units : {-1, 1}) {
    EXPECT_EQ(Judged(Scaled(Sums(1), 1 + units * Unit())), Outcome::kFinding) << units;
    EXPECT_LT(units_, 4);
  }
}

// The first term is so large that each of the others is lost.
TEST_P(EarlyRounding, ExcusesNoSumThatStalls) {
  Draw(8, 0.6, 0.05);
  const double large = std::sqrt(1.5 / Unit());
  for (const int64_t stalled : {kRows, kRows / 8}) {
    for (int64_t n = 0; n < kRows; ++n) x_[n * terms_] = n < stalled ? Rounded(large) : 0;
    for (int64_t c = 0; c < kChannels; ++c) weight_[c * terms_] = Rounded(large);
    EXPECT_EQ(Judged(Sums(1)), Outcome::kFinding) << stalled;
    EXPECT_LT(units_, 4);
  }
}

TEST_P(EarlyRounding, ExcusesNoWrongElementsThatHideInTheNorm) {
  Draw(64);
  // The errors have either sign. Where all else is right, far smaller ones stand out.
  for (const auto& [stretch, count, units] : {std::tuple(65, 1, 8.0),
                                              {65, 3, 8.0},
                                              {65, 100, 16.0},
                                              {32, 1, 32.0},
                                              {32, 10, 32.0},
                                              {2, 5, 80.0}}) {
    Values y = Sums(stretch);
    for (int64_t i = 0; i < count; ++i) y[71 * i] += (i % 2 == 0 ? units : -units) * Unit() * Rms();
    EXPECT_EQ(Judged(y), Outcome::kFinding) << stretch << " " << count;
    EXPECT_LT(units_, 4);
  }
}

TEST_P(EarlyRounding, ExcusesNoOffset) {
  Draw(64);
  Values y = ExactSums();
  for (int64_t n = 0; n < kRows; ++n) y[n * kChannels] += 3 * Unit() * Rms();
  EXPECT_EQ(Judged(y), Outcome::kFinding);
}

TEST_P(EarlyRounding, LeavesAnObservationThatKeepsItsPromises) {
  Draw(64);
  Values y = Sums(1);
  ASSERT_EQ(Judged(y), Outcome::kObservation);
  const Assessment promise = observed_;
  EXPECT_EQ(Judged(Scaled(y, 1 + promise.smallest_scale)), Outcome::kFinding);
  y[5] += promise.smallest_element * Rms();
  EXPECT_EQ(Judged(y), Outcome::kFinding);
}

TEST_P(EarlyRounding, NeedsAPartialSum) {
  const Nchw shape({kRows, kChannels});
  Operation operation;
  operation.set_opcode(WEIGHTED_SUM);
  std::vector<Recorded> terms;
  Values y(kRows * kChannels);
  for (const Outcome expected : {Outcome::kFinding, Outcome::kFinding, Outcome::kObservation}) {
    operation.add_inputs(0);
    operation.mutable_attributes()->add_coefficients(1);
    const Values term = Drawn(std::ssize(y));
    terms.push_back(Stored(shape, term));
    for (size_t i = 0; i < y.size(); ++i) y[i] = Rounded(y[i]) + term[i];
    // With fewer than three terms, this stands in for errors of that size.
    Values noisy = y;
    for (double& value : noisy) value *= 1 + (engine_() % 2 == 0 ? Unit() : -Unit());
    EXPECT_EQ(Judged(operation, terms, Stored(shape, terms.size() < 3 ? noisy : y)), expected);
  }
}

// The pixel in the middle is the maximum of three windows, and the last of one.
TEST_P(EarlyRounding, InMaxPoolingMayBeOfOnePixelThatHasThreeTerms) {
  Operation operation;
  operation.set_opcode(MAX_POOL_BACKWARD);
  *operation.mutable_attributes()->mutable_window() = Slides{.columns = {.size = 3}}.ToWindow();
  const auto row = [&](const Values& values) {
    return Stored(Nchw({1, 1, 1, std::ssize(values)}), values);
  };
  const Recorded x = row({0, 1, 9, 2, 3, 4}), dy = row({1, 0.75 * Unit(), 0.75 * Unit(), 1});
  const auto judged = [&](double middle, double last) {
    return Judged(operation, {x, dy, dy}, row({0, 0, middle, 0, 0, last}));
  };
  const double next = 1 + 2 * Unit();
  EXPECT_EQ(judged(next, 1), Outcome::kRight);
  EXPECT_EQ(judged(1, 1), Outcome::kObservation);
  EXPECT_EQ(judged(next, next), Outcome::kFinding);
}

TEST_P(EarlyRounding, PassesARunUnlessSumsAreStrict) {
  const Graph graph = Around({4, 16, 6, 6}, [](GraphBuilder& builder, NodeId x) {
    return builder.Convolution("conv", x, {32, Padded(1)});
  });
  v1::Comparison request =
      TestRequest({"reference", absl::StrCat("reference:dtype=", TypeName(GetParam()))});
  request.add_inject("narrow-accumulator:layer=conv,step=1");
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  ASSERT_EQ(std::ranges::count_if(report.audits(), &v1::Audit::rounded_early), 1);
  EXPECT_LT(report.sides(1).repeatability().worst_ratio(), 1);

  request.set_strict_sums(true);
  ASSERT_OK_AND_ASSIGN(const Job job, TestJob(graph, request));
  v1::Comparison replay;
  replay.add_inject("narrow-accumulator");
  ASSERT_OK_AND_ASSIGN(const Replayed strict, RunAndReplay(job, {replay}));
  EXPECT_EQ(strict.original.findings(0).kind(), v1::FINDING_KIND_REDUCED_PRECISION);
  EXPECT_EQ(std::ranges::count_if(strict.original.audits(), &v1::Audit::rounded_early), 0);
  EXPECT_EQ(strict.replays[0].value().verdict(), v1::VERDICT_FAIL);
}

INSTANTIATE_TEST_SUITE_P(Formats, EarlyRounding, testing::Values(DATA_TYPE_BF16, DATA_TYPE_F16),
                         [](const auto& info) { return TypeName(info.param); });

// The reproducers in the manual hold what cuDNN computed.
TEST(RecordedOnCudnn, SumsRoundedEarlyAreObservationsAndWrongResultsAreNot) {
  int observed = 0, wrong = 0;
  for (const auto& file : std::filesystem::directory_iterator("docs/reproducers")) {
    if (!file.path().filename().string().starts_with("cudnn_")) continue;
    SCOPED_TRACE(file.path());
    std::ostringstream bytes;
    bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
    ASSERT_OK_AND_ASSIGN(const StoredRecording stored, DecodeRecording(bytes.str()));
    const auto has_fault = [&](bool strict_sums) {
      return std::ranges::any_of(
          AuditOperation(stored.recording, stored.recording.program().operations_size() - 1,
                         {.strict_sums = strict_sums}),
          &Assessment::IsFault);
    };
    const bool is_wrong = stored.header.finding().kind() != v1::FINDING_KIND_REDUCED_PRECISION;
    EXPECT_TRUE(has_fault(true));
    EXPECT_EQ(has_fault(false), is_wrong);
    ++(is_wrong ? wrong : observed);
  }
  EXPECT_GT(std::min(observed, wrong), 5);
}

}  // namespace
}  // namespace zooparity::audit
