// What is special to 16 bits. The conformance suite runs each operation in them.

#include <array>
#include <cmath>
#include <map>

#include "absl/strings/str_cat.h"
#include "core/program/formats.h"
#include "core/recording/fingerprint.h"
#include "judge/bounds/storage.h"
#include "judge/rules/rules.h"
#include "models/zoo/stem.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

TEST(NarrowFormats, RoundsToTheNearestAndTiesToEven) {
  EXPECT_EQ(RoundedTo(DATA_TYPE_BF16, 1 + 0x1p-8), 1);
  EXPECT_EQ(RoundedTo(DATA_TYPE_BF16, 1 + 0x3p-8), 1 + 0x1p-6);
  EXPECT_EQ(RoundedTo(DATA_TYPE_F16, 65519), 65504);
  EXPECT_EQ(RoundedTo(DATA_TYPE_F16, 65520), INFINITY);
  EXPECT_EQ(RoundedTo(DATA_TYPE_F16, 0x1.8p-25), 0x1p-24);
}

TEST(NarrowFormats, AValueStandsForExactlyThoseThatRoundToIt) {
  for (const DataType type : {DATA_TYPE_BF16, DATA_TYPE_F16}) {
    for (const double value : {0x1p-14, 0x1p-20, -0.75, 1.0, -2.0, 3.0, 1024.0}) {
      for (const double direction : {-1, 1}) {
        const double room = direction * audit::RoundingRoom(type, value, value + direction);
        EXPECT_EQ(RoundedTo(type, value + 0.99 * room), value);
        EXPECT_NE(RoundedTo(type, value + 1.01 * room), value);
      }
    }
  }
}

TEST(NarrowFormats, AnOddLastElementIsInTheFingerprint) {
  alignas(4) std::array<uint16_t, 3> elements = {1, 2, 3};
  const auto fingerprint = [&] {
    return Fingerprint(reinterpret_cast<const std::byte*>(elements.data()), sizeof elements);
  };
  const uint64_t before = fingerprint();
  ++elements[2];
  EXPECT_NE(fingerprint(), before);
}

// With no ReLU or maximum that could flip.
Graph Smooth() {
  return Around({4, 32, 6, 6}, [](GraphBuilder& graph, NodeId x) {
    const NodeId y = graph.BatchNorm("norm", graph.Convolution("conv", x, {32, Padded(3)}));
    return graph.Softmax("softmax", graph.Activate("tanh", y, Activation::TANH),
                         /*logarithm=*/true);
  });
}

class MixedPrecision : public testing::TestWithParam<DataType> {
 protected:
  static v1::Comparison Request(const std::string& more = "") {
    v1::Comparison request =
        TestRequest({"reference", absl::StrCat("reference:dtype=", TypeName(GetParam()), more)});
    request.set_steps(1);
    return request;
  }
  static double Unit() { return FormatOf(GetParam()).unit(); }
};

TEST_P(MixedPrecision, KeepsWeightsStatisticsAndTheLossWide) {
  ASSERT_OK_AND_ASSIGN(const Job job, TestJob(Smooth(), Request()));
  std::map<std::string, DataType> types;
  for (const Tensor& tensor : job.sides[1].program.tensors()) {
    types[tensor.layer() + "/" + tensor.name()] = tensor.type();
    if (tensor.origin() == ORIGIN_STATE || tensor.phase() == v1::PHASE_UPDATE) {
      EXPECT_EQ(std::pair(tensor.type(), tensor.has_scale()), std::pair(DATA_TYPE_F64, false));
    }
  }
  for (const char* name :
       {"conv/output", "conv/weight_gradient", "norm/output", "tanh/input_gradient"})
    EXPECT_EQ(types.at(name), GetParam()) << name;
  for (const char* name : {"norm/variance", "norm/gamma_gradient", "softmax/output", "loss/output"})
    EXPECT_EQ(types.at(name), DATA_TYPE_F64) << name;
}

// A loss scale that was left in anywhere would part them by far more.
TEST_P(MixedPrecision, TrainsAsTheWideSideDoes) {
  v1::Comparison request = Request();
  request.set_explain(true);
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(Smooth(), request));
  ASSERT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  for (const v1::Divergence& divergence : report.divergences())
    EXPECT_LT(divergence.relative_l2(), 0.25) << divergence.DebugString();
  const double gradients = report.explanation().contrasts(0).gradients_relative_l2();
  EXPECT_GT(gradients, Unit() / 10);
  EXPECT_LT(gradients, 0.25);
}

TEST_P(MixedPrecision, ASumHeldIn16BitsIsAFinding) {
  v1::Comparison request = Request();
  request.add_inject("narrow-accumulator:layer=conv");
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(Smooth(), request));
  ASSERT_EQ(report.verdict(), v1::VERDICT_FAIL);
  EXPECT_EQ(report.findings(0).layer(), "conv");
  EXPECT_EQ(report.findings(0).kind(), v1::FINDING_KIND_REDUCED_PRECISION);
}

TEST_P(MixedPrecision, TheSmallestFaultsThatAnAuditStatesAreFound) {
  ASSERT_OK_AND_ASSIGN(const v1::Report healthy, RunGraph(Smooth(), Request()));
  for (const v1::Audit& audit : healthy.audits()) {
    if (audit.side() != 1 || audit.op() != "convolution") continue;
    EXPECT_LT(audit.smallest_scale(), 5 * Unit());
    const std::string place =
        absl::StrCat(":layer=", audit.layer(), ",tensor=", audit.tensor(), ",factor=");
    for (const std::string& fault :
         {absl::StrCat("scaled-output", place, 1 + audit.smallest_scale()),
          absl::StrCat("stray-element", place, audit.smallest_element())}) {
      v1::Comparison request = Request();
      request.add_inject(fault);
      EXPECT_EQ(RunGraph(Smooth(), request)->verdict(), v1::VERDICT_FAIL) << fault;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, MixedPrecision, testing::Values(DATA_TYPE_BF16, DATA_TYPE_F16),
                         [](const auto& info) { return TypeName(info.param); });

TEST(LossScale, OneThatOverflowsIsNobodysFault) {
  ASSERT_OK_AND_ASSIGN(
      const v1::Report report,
      RunGraph(Smooth(), TestRequest({"reference", "reference:dtype=f16,loss_scale=16000000"})));
  EXPECT_EQ(report.verdict(), v1::VERDICT_INCONCLUSIVE);
  EXPECT_THAT(report.reason(), testing::HasSubstr("a smaller loss_scale"));
}

}  // namespace
}  // namespace zooparity
