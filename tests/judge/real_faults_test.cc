// Nothing is planted here: healthy libraries on hard inputs, and a library with a real bug.

#include "absl/strings/str_cat.h"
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
// convolution of few channels overruns its workspace. What follows from that depends on the number
// of threads.
class StridedConvolutionOfFewChannels : public testing::TestWithParam<const char*> {
 protected:
  static absl::StatusOr<Job> JobFor(const std::string& layout) {
    const Graph graph = Around({32, 4, 32, 32}, [](GraphBuilder& builder, NodeId x) {
      return builder.GlobalAveragePool(
          "pool", builder.Relu("relu", builder.Convolution("suspect", x, {8, Padded(1, 2)})));
    });
    v1::Comparison request = TestRequest(
        {"reference", absl::StrCat("onednn:isa=avx2,layout=", layout, ",", GetParam())});
    request.set_timeout(5);
    // With several threads it is a race, and one run may be lucky.
    request.set_until_fail(true);
    request.set_repeat(layout == "auto" ? 3 : 100);
    return TestJob(graph, request);
  }
};

TEST_P(StridedConvolutionOfFewChannels, IsFoundAtItsLayerAndReplays) {
  ASSERT_OK_AND_ASSIGN(const Job native, JobFor("auto"));
  ASSERT_OK_AND_ASSIGN(const v1::Report healthy, RunJob(native));
  const auto& environment = healthy.sides(1).environment();
  if (environment.empty()) GTEST_SKIP() << healthy.reason();
  EXPECT_EQ(healthy.verdict(), v1::VERDICT_PASS) << healthy.reason();
  const std::string& library = environment.at("library");
  if (library != "oneDNN 3.13.4" && library != "oneDNN 2.6.3")
    GTEST_SKIP() << library << " may not have the bug";

  std::vector<v1::Comparison> replays(2);
  replays[0].set_timeout(5);
  replays[0].set_until_fail(true);
  replays[1].add_backends(native.request.backends(1));
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor("nhwc"));
  ASSERT_OK_AND_ASSIGN(const Replayed result, RunAndReplay(job, replays));
  const v1::Finding& cause = result.original.findings(0);
  EXPECT_EQ(std::tuple(cause.side(), cause.layer(), cause.phase()),
            std::tuple(1, "suspect", v1::PHASE_BACKWARD_WEIGHTS))
      << cause.DebugString();
  EXPECT_THAT(cause.library_command(),
              testing::EndsWith("benchdnn --conv --dir=BWD_W --stag=acdb --dtag=acdb "
                                "mb32_ic4oc8_ih32oh16kh1sh2ph0_iw32ow16kw1sw2pw0"));
  EXPECT_EQ(result.replays[0].value().verdict(), v1::VERDICT_FAIL);
  EXPECT_EQ(result.replays[1].value().verdict(), v1::VERDICT_PASS);
}

INSTANTIATE_TEST_SUITE_P(OneDnn, StridedConvolutionOfFewChannels,
                         testing::Values("threads=1", "threads=2", "threads=4",
                                         "threads=2,strict=on"));

}  // namespace
}  // namespace zooparity
