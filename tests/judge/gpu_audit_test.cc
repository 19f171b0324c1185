// The judge's GPU must give the report that its CPU gives. Each case runs twice, once for each.

#include <cmath>
#include <cstdlib>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "models/zoo/stem.h"
#include "server/engine/compare.h"
#include "tests/support/emulated_gpu.h"
#include "tests/support/graph_runs.h"
#include "tests/support/random_graph.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The workers, with a judge that takes plain loops for a GPU.
class EmulatedPool {
 public:
  EmulatedPool() {
    for (const std::string& backend : TestPool().catalog().Backends())
      create_symlink(TestPool().catalog().WorkerProgram(backend),
                     pool_.catalog().WorkerProgram(backend));
    create_symlink(TestPrograms() / "tests/judge_with_emulated_gpu",
                   pool_.catalog().JudgeProgram());
  }

  WorkerPool& pool() { return pool_; }

 private:
  ScratchFolder folder_;
  WorkerPool pool_{folder_.path()};
};

absl::StatusOr<v1::Report> RunOn(const char* judge, WorkerPool& pool, const Graph& graph,
                                 v1::Comparison request) {
  request.set_judge(judge);
  const absl::StatusOr<Job> job = TestJob(graph, request);
  return job.ok() ? Compare(*job, pool, {}, {}) : job.status();
}

int64_t CountOnGpu(const v1::Report& report) {
  return std::ranges::count_if(report.audits(), &v1::Audit::on_gpu);
}

// The two add up their fp64 sums in other orders.
void ExpectAlike(double cpu, double gpu, double tolerance = 1e-5) {
  if (cpu == gpu || (std::isnan(cpu) && std::isnan(gpu))) return;
  EXPECT_NEAR(gpu / cpu, 1, tolerance) << cpu << " and " << gpu;
}

void ExpectAlike(const v1::Audit& cpu, const v1::Audit& gpu) {
  SCOPED_TRACE(cpu.ShortDebugString());
  EXPECT_FALSE(cpu.on_gpu());
  const auto exact_part = [](const v1::Audit& audit) {
    return std::tuple(audit.layer(), audit.tensor(), audit.outcome(), audit.by_bands(),
                      audit.trivial(), audit.fingerprint());
  };
  ASSERT_EQ(exact_part(cpu), exact_part(gpu));
  // The CPU picks its worst element by an estimate, which may be a quarter off.
  constexpr double kOfWorstElement = 0.25;
  ExpectAlike(cpu.ratio(), gpu.ratio(), cpu.by_bands() ? 1e-5 : kOfWorstElement);
  ExpectAlike(cpu.relative_error(), gpu.relative_error());
  ExpectAlike(cpu.smallest_scale() / (1 + cpu.ratio()), gpu.smallest_scale() / (1 + gpu.ratio()));
}

void ExpectAlike(const v1::Divergence& cpu, const v1::Divergence& gpu) {
  SCOPED_TRACE(cpu.ShortDebugString());
  const auto exact_part = [](v1::Divergence divergence) {
    divergence.clear_relative_l2();
    divergence.clear_cosine();
    return divergence.ShortDebugString();
  };
  EXPECT_EQ(exact_part(cpu), exact_part(gpu));
  ExpectAlike(cpu.relative_l2(), gpu.relative_l2());
  ExpectAlike(cpu.cosine(), gpu.cosine());
}

void ExpectAlike(const v1::Finding& cpu, const v1::Finding& gpu) {
  EXPECT_EQ(cpu.DebugString(), gpu.DebugString());
}

void ExpectAlike(const v1::ToleranceScore& cpu, const v1::ToleranceScore& gpu) {
  ExpectAlike(cpu.mxnet(), gpu.mxnet());
  ExpectAlike(cpu.torch_testing(), gpu.torch_testing());
}

template <typename Message>
void ExpectAlike(const google::protobuf::RepeatedPtrField<Message>& cpu,
                 const google::protobuf::RepeatedPtrField<Message>& gpu) {
  ASSERT_EQ(cpu.size(), gpu.size());
  for (int i = 0; i < cpu.size(); ++i) ExpectAlike(cpu[i], gpu[i]);
}

// Returns the GPU's.
v1::Report ExpectTheSameReport(WorkerPool& pool, const Graph& graph,
                               const v1::Comparison& request) {
  const v1::Report cpu = RunOn("cpu", pool, graph, request).value();
  v1::Report gpu = RunOn("gpu", pool, graph, request).value();
  EXPECT_EQ(cpu.verdict(), gpu.verdict()) << gpu.reason();
  ExpectAlike(cpu.findings(), gpu.findings());
  ExpectAlike(cpu.audits(), gpu.audits());
  ExpectAlike(cpu.divergences(), gpu.divergences());
  ExpectAlike(cpu.sides(1).tolerance_scores(), gpu.sides(1).tolerance_scores());
  return gpu;
}

// Two bands and a part of one, pixels that no window reads, and a bias.
Graph GraphWithScreens() {
  return Around({6, 70, 13, 14}, [](GraphBuilder& builder, NodeId x) {
    x = builder.Convolution("wide", x, {150, {{3, 2, 1}, {2, 3, 0, 2}}, true});
    return builder.Dense("dense", builder.Flatten("flat", x), 210);
  });
}

// The parameter is the second side. With one on a GPU, the judge's GPU is real.
class GpuAudit : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const absl::Status status = CheckCanRun(GetParam()); !status.ok()) GTEST_SKIP() << status;
  }

  static v1::Comparison Request() { return TestRequest({"onednn", GetParam()}); }
  v1::Report Check(const Graph& graph, const v1::Comparison& request = Request()) {
    return ExpectTheSameReport(GetParam().starts_with("cudnn") ? TestPool() : emulated_.pool(),
                               graph, request);
  }

 private:
  EmulatedPool emulated_;
};

TEST_P(GpuAudit, PassesWhatHasKernels) {
  for (const v1::Mode mode : {v1::MODE_TRAINING, v1::MODE_INFERENCE}) {
    v1::Comparison request = Request();
    request.set_mode(mode);
    const v1::Report report = Check(GraphOfEveryKind(), request);
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    for (const v1::Audit& audit : report.audits()) {
      if (std::set<std::string>{"norm", "relu", "add", "concat", "average"}.contains(
              audit.layer()) ||
          audit.phase() == v1::PHASE_UPDATE ||
          (audit.layer() == "max" && audit.phase() == v1::PHASE_FORWARD)) {
        EXPECT_TRUE(audit.on_gpu()) << audit.ShortDebugString();
      }
    }
  }
}

TEST_P(GpuAudit, PassesTheRarerLayersAndFusedBatchNorm) {
  const auto count_on_gpu = [](const v1::Report& report, const auto& is_wanted) {
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    return std::ranges::count_if(report.audits(), [&](const v1::Audit& audit) {
      return audit.on_gpu() && is_wanted(audit);
    });
  };
  const v1::Report others = Check(GraphOfOtherKinds());
  for (const std::string layer : {"silu", "softmax", "add", "scale", "rows", "gram", "columns"}) {
    EXPECT_GT(count_on_gpu(others, [&](const v1::Audit& audit) { return audit.layer() == layer; }),
              0)
        << layer;
  }
  const v1::Report fused =
      Check(GraphOfFusions(), TestRequest({"onednn", GetParam() + ",fuse=on"}));
  EXPECT_GT(count_on_gpu(fused,
                         [](const v1::Audit& audit) {
                           return audit.fused_layers_size() > 0 &&
                                  audit.phase() == v1::PHASE_BACKWARD_DATA;
                         }),
            0);
}

TEST_P(GpuAudit, PassesSixteenBitsAndFusedConvolutions) {
  for (const std::string keys : {",dtype=bf16", ",dtype=f16", ",fuse=on"}) {
    // Not every processor has 16-bit arithmetic.
    const bool is_emulated = GetParam().starts_with("onednn") && keys != ",fuse=on";
    const std::string side = is_emulated ? "reference:" + keys.substr(1) : GetParam() + keys;
    v1::Comparison request = TestRequest({"onednn", side});
    request.set_mode(keys == ",fuse=on" ? v1::MODE_INFERENCE : v1::MODE_TRAINING);
    const v1::Report report = Check(GraphOfFusions(), request);
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
    for (const v1::Audit& audit : report.audits()) {
      // The reference keeps its master weights and its statistics in fp64.
      const bool has_fp64 = audit.precision() == v1::PRECISION_FP64 || audit.op() == "cast" ||
                            audit.op() == "batch_norm";
      if (is_emulated && has_fp64) continue;
      EXPECT_TRUE(audit.on_gpu() || audit.rounded_early()) << side << audit.ShortDebugString();
    }
  }
}

TEST_P(GpuAudit, ScreensConvolutionsUnlessAFullAuditIsAskedFor) {
  v1::Comparison request = Request();
  for (const bool in_full : {false, true}) {
    request.set_full_audit(in_full);
    const v1::Report report = Check(GraphWithScreens(), request);
    // Three passes of two layers, in two steps of two sides.
    EXPECT_EQ(std::ranges::count_if(
                  report.audits(),
                  [](const v1::Audit& audit) { return audit.by_bands() && audit.on_gpu(); }),
              in_full ? 0 : 24);
  }
}

TEST_P(GpuAudit, TakesTensorsOfManyStretchesAndParcels) {
  const v1::Report report = Check(Around({5, 20, 150, 130}, [](GraphBuilder& graph, NodeId x) {
    x = graph.Relu("relu", graph.BatchNorm("norm", graph.Convolution("conv", x, {16, Padded(3)})));
    return graph.GlobalAveragePool("average", graph.MaxPool("max", x, Padded(3, 2)));
  }));
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
}

TEST_P(GpuAudit, TakesAStepInWindows) {
  v1::Comparison request = Request();
  const v1::Report whole = Check(GraphOfEveryKind(), request);
  request.set_window(4);
  const v1::Report report = Check(GraphOfEveryKind(), request);
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  EXPECT_EQ(CountOnGpu(report), CountOnGpu(whole));
  for (const char* fault : {"scaled-output:factor=1.1,", "clobbered-input:", "overrun:"}) {
    request.clear_inject();
    request.add_inject(absl::StrCat(fault, "side=1,step=1,layer=norm"));
    EXPECT_EQ(Check(GraphOfEveryKind(), request).verdict(), v1::VERDICT_FAIL) << fault;
  }
}

TEST_P(GpuAudit, AgreesOnRandomGraphs) {
  int64_t on_gpu = 0;
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    on_gpu += CountOnGpu(Check(RandomGraph(seed)));
  }
  EXPECT_GT(on_gpu, 100);
}

// At the smallest size that the healthy report promises to find.
TEST_P(GpuAudit, PassesNoFaultInAnyResult) {
  for (const Graph& graph : {GraphOfEveryKind(), GraphWithScreens()}) {
    v1::Comparison request = Request();
    request.set_steps(1);
    const v1::Report healthy = Check(graph, request);
    for (const v1::Audit& audit : healthy.audits()) {
      if (audit.side() == 0 || !audit.on_gpu() || audit.trivial()) continue;
      request.clear_inject();
      request.add_inject(absl::StrCat(
          "scaled-output:side=1,layer=", audit.layer(), ",phase=", Name(audit.phase()), ",tensor=",
          audit.tensor(), ",factor=", absl::StrFormat("%.17g", 1 + audit.smallest_scale())));
      SCOPED_TRACE(request.inject(0));
      const v1::Report report = Check(graph, request);
      ASSERT_EQ(report.verdict(), v1::VERDICT_FAIL);
      EXPECT_EQ(std::pair(report.findings(0).layer(), report.findings(0).tensor()),
                std::pair(audit.layer(), audit.tensor()));
    }
  }
}

TEST_P(GpuAudit, PlacesEachKindOfFault) {
  // One of the default size is within TF32's rounding.
  const char* const stray =
      GetParam().ends_with("tf32") ? "stray-element:factor=1," : "stray-element:";
  for (const char* fault : {stray, "wrong-border:", "unwritten-tail:", "stale-buffer:",
                            "clobbered-input:", "overrun:"}) {
    SCOPED_TRACE(fault);
    v1::Comparison request = Request();
    request.set_repeat(2);
    request.add_inject(absl::StrCat(fault, "side=1,step=1,layer=wide"));
    EXPECT_EQ(Check(GraphWithScreens(), request).verdict(), v1::VERDICT_FAIL);
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, GpuAudit, testing::Values("onednn:layout=nchw"));
INSTANTIATE_TEST_SUITE_P(Gpu, GpuAudit,
                         testing::Values("cudnn:deterministic=on",
                                         "cudnn:deterministic=on,layout=nhwc,math=tf32"));

TEST(GpuAuditOfTransforms, WidensItsBoundsAsTheCpuDoes) {
  const Graph graph = Around({6, 70, 13, 14}, [](GraphBuilder& builder, NodeId x) {
    return builder.Convolution("wide", x, {150, Padded(3)});
  });
  for (const char* side :
       {"cudnn:deterministic=on,engine=fft", "cudnn:deterministic=on,engine=winograd"}) {
    if (const absl::Status status = CheckCanRun(side); !status.ok()) GTEST_SKIP() << status;
    const v1::Report report = ExpectTheSameReport(TestPool(), graph, TestRequest({"onednn", side}));
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  }
}

class FaultyGpu : public testing::Test {
 protected:
  void TearDown() override { unsetenv(variable_); }

  v1::Report RunWith(const char* variable, int value) {
    setenv(variable_ = variable, std::to_string(value).c_str(), /*replace=*/1);
    return RunOn("gpu", emulated_.pool(), GraphOfEveryKind(), TestRequest({"onednn", "onednn"}))
        .value();
  }

 private:
  const char* variable_ = "";
  EmulatedPool emulated_;
};

TEST_F(FaultyGpu, ThatSpoilsItsCopiesRaisesNoAlarm) {
  const v1::Report report = RunWith(kEmulatedFlipsBits, 1);
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  EXPECT_EQ(CountOnGpu(report), 0);
}

TEST_F(FaultyGpu, ThatFailsDuringARunLeavesTheRestToTheCpu) {
  const v1::Report report = RunWith(kEmulatedLaunchesBeforeFailure, 900);
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  EXPECT_THAT(report.notes(), ElementsAre(HasSubstr("without its GPU: it has fallen off the bus")));
  EXPECT_GT(CountOnGpu(report), 0);
  EXPECT_FALSE(report.audits().rbegin()->on_gpu());
}

TEST_F(FaultyGpu, ThatIsTooSmallIsRefusedIfItWasAskedFor) {
  const v1::Report report = RunWith(kEmulatedFreeBytes, 8 << 20);
  EXPECT_EQ(report.verdict(), v1::VERDICT_INCONCLUSIVE);
  EXPECT_THAT(report.reason(), HasSubstr("cannot use a GPU: the run needs more than the 4 MiB"));
}

}  // namespace
}  // namespace zooparity
