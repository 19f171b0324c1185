// Nothing is planted here: healthy libraries on hard inputs, and a library with a real bug.

#include "models/zoo/resnet.h"
#include "tests/support/awkward_images.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

class AwkwardImages : public testing::TestWithParam<std::string> {};

// With plain NCHW, oneDNN adds up a channel in long runs, where equal terms do the most harm.
TEST_P(AwkwardImages, RaiseNoAlarm) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, Build(ResNet{2, false, {1}, 32}, {1, 160, 10}));
  ASSERT_OK_AND_ASSIGN(Job job,
                       TestJob(graph, TestRequest({"onednn", "onednn:layout=nchw,threads=1"})));
  ASSERT_OK_AND_ASSIGN(job.fill_batch, AwkwardBatches(GetParam(), 1, graph));
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunJob(job));
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
}

INSTANTIATE_TEST_SUITE_P(Kinds, AwkwardImages, testing::ValuesIn(ImageKinds()),
                         [](const auto& info) { return info.param; });

// oneDNN's issue 6035: with AVX2 and channels last, the weight gradient of a strided 1x1
// convolution of few channels overruns its workspace. With two threads the result is wrong, with no
// error.
class StridedConvolutionOfFewChannels : public testing::Test {
 protected:
  static absl::StatusOr<v1::Report> RunOn(const std::string& side) {
    const Graph graph = Around({32, 4, 32, 32}, [](GraphBuilder& builder, NodeId x) {
      return builder.GlobalAveragePool(
          "pool", builder.Relu("relu", builder.Convolution("suspect", x, {8, Padded(1, 2)})));
    });
    v1::Comparison request = TestRequest({"reference", side});
    request.set_timeout(5);
    return RunGraph(graph, request);
  }
};

TEST_F(StridedConvolutionOfFewChannels, IsFoundAtItsLayer) {
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunOn("onednn:isa=avx2,layout=nhwc,threads=2"));
  const auto& environment = report.sides(1).environment();
  if (environment.empty()) GTEST_SKIP() << report.reason();
  const std::string& library = environment.at("library");
  if (library != "oneDNN 3.13.4" && library != "oneDNN 2.6.3")
    GTEST_SKIP() << library << " may not have the bug";
  ASSERT_EQ(report.verdict(), v1::VERDICT_FAIL);
  const v1::Finding& cause = report.findings(0);
  EXPECT_EQ(std::tuple(cause.side(), cause.layer(), cause.phase()),
            std::tuple(1, "suspect", v1::PHASE_BACKWARD_WEIGHTS))
      << cause.DebugString();
}

TEST_F(StridedConvolutionOfFewChannels, PassesInTheLibrarysOwnLayout) {
  ASSERT_OK_AND_ASSIGN(const v1::Report report, RunOn("onednn:isa=avx2,threads=2"));
  if (report.sides(1).environment().empty()) GTEST_SKIP() << report.reason();
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
}

}  // namespace
}  // namespace zooparity
