// Whole graphs, planted faults and replays; and the sides that all the cases run on.

#include <set>

#include "absl/strings/ascii.h"
#include "core/program/excerpt.h"
#include "core/program/sizes.h"
#include "tests/backends/conformance.h"
#include "tests/support/random_graph.h"

namespace zooparity {

// The bounds are sharp as well as safe: whichever result is scaled, the first finding names it.
void Conformance::ExpectEveryScaledResultPlaced(const Graph& graph) {
  ASSERT_OK_AND_ASSIGN(const Job healthy, TestJob(graph, TestRequest({"reference", GetParam()})));
  for (const Tensor& tensor : healthy.sides[1].program.tensors()) {
    if (tensor.origin() != ORIGIN_COMPUTED) continue;
    const std::string place = absl::StrCat(
        "layer=", tensor.layer(), ",phase=", Name(tensor.phase()), ",tensor=", tensor.name());
    v1::Comparison request = healthy.request;
    request.add_inject(
        absl::StrCat("scaled-output:side=1,step=1,", place, ",factor=", IsNarrow() ? 1.05 : 1.001));
    ASSERT_OK_AND_ASSIGN(const v1::Report report, RunGraph(graph, request));
    ASSERT_EQ(report.verdict(), v1::VERDICT_FAIL) << place << ": " << report.reason();
    const v1::Finding& cause = report.findings(0);
    EXPECT_EQ(
        std::tuple(cause.kind(), cause.side(), cause.step(), cause.layer(), cause.phase(),
                   cause.tensor()),
        std::tuple(v1::FINDING_KIND_WRONG, 1, 1, tensor.layer(), tensor.phase(), tensor.name()));
  }
}

// On its own side, on one with other layouts and another type, and cut down.
void Conformance::ExpectEveryOperationReplays(const Graph& graph) {
  std::vector<v1::Comparison> replays(2);
  replays[0].add_backends(GetParam());
  replays[0].add_backends(GetParam() == std::string_view("reference") ? "onednn" : "reference");

  // The file's own side is not taken if it names a library.
  if (Has("library=")) replays[1].add_backends(GetParam());

  v1::Comparison request = TestRequest({"reference", GetParam()});
  request.set_steps(1);
  ASSERT_OK_AND_ASSIGN(Job job, TestJob(graph, request));
  wire::Fault& fault = job.sides[1].faults.emplace_back();
  // A strict GPU side leaves overruns to the sanitizer.
  fault.set_kind(GetParam() == std::string_view("cudnn:strict=on") ? "unwritten-tail" : "overrun");
  fault.set_rate(1);
  for (int index = 0; index < job.sides[1].program.operations_size(); ++index) {
    fault.set_operation(index);
    const absl::StatusOr<v1::Sizes> sizes = SizesOf(ExcerptOf(job.sides[1].program, index).program);
    ASSERT_OK(sizes);
    replays[1].mutable_cut()->set_batch(std::min<int64_t>(sizes->batch(), 2));
    ASSERT_OK_AND_ASSIGN(const Replayed result, RunAndReplay(job, replays));
    const v1::Finding& cause = result.original.findings(0);
    SCOPED_TRACE(cause.DebugString());
    ASSERT_EQ(cause.operation(), index);
    for (const absl::StatusOr<v1::Report>& replay : result.replays) {
      ASSERT_OK(replay);
      EXPECT_EQ(replay->verdict(), v1::VERDICT_PASS) << replay->reason();
    }
    const auto& audits = result.replays[0]->audits();
    EXPECT_EQ(audits[audits.size() / 2 - 1].implementation(), cause.implementation());
  }
}

namespace {

// oneDNN's own faults with AVX-512, which onednn_lrn_crash and onednn_edges show. A report that
// names one is right.
bool IsAKnownFaultOfLrn(const Job& job, const v1::Report& report, const v1::Finding& finding) {
  const auto& environment = report.sides(finding.side()).environment();
  if (!finding.has_operation() || !environment.contains("isa") ||
      !environment.at("isa").starts_with("avx512"))
    return false;
  const Program& program = job.sides[finding.side()].program;
  const Operation& operation = program.operations(finding.operation());
  const int64_t window = operation.attributes().lrn().size();
  if (finding.kind() == v1::FINDING_KIND_CRASHED) return window == 1;
  if (finding.kind() != v1::FINDING_KIND_WRONG || operation.opcode() != LRN_BACKWARD) return false;
  const int64_t channels = program.tensors(operation.outputs(0)).shape(1);
  return window >= 7 && channels > 16 && channels % 16 != 0;
}

bool HasOnlyKnownFaultsOfLrn(const Job& job, const v1::Report& report) {
  return !report.findings().empty() &&
         std::ranges::all_of(report.findings(), [&](const v1::Finding& finding) {
           return IsAKnownFaultOfLrn(job, report, finding);
         });
}

TEST_P(Conformance, RandomGraphs) {
  const char* const asked = std::getenv("ZOOPARITY_RANDOM_GRAPHS");
  for (int seed = 0; seed < (asked == nullptr ? 30 : std::stoi(asked)); ++seed) {
    const bool has_recent_kinds = seed >= 20 && HasRecentNorms();
    ASSERT_OK_AND_ASSIGN(const Job job, TestJob(RandomGraph(seed, has_recent_kinds),
                                                TestRequest({"reference", GetParam()})));
    ASSERT_OK_AND_ASSIGN(const v1::Report report, RunJob(job));
    EXPECT_TRUE(ObservesKnownNarrowSumsAlone(report)) << "seed " << seed;
    if (HasOnlyKnownFaultsOfLrn(job, report) || HasOnlyKnownNarrowSums(report)) continue;
    EXPECT_EQ(report.verdict(), v1::VERDICT_PASS)
        << "seed " << seed << ": " << report.reason()
        << (report.findings().empty()
                ? ""
                : "\n" + report.findings(0).detail() + "\n" + report.findings(0).library_command());
  }
}

TEST_P(Conformance, EveryScaledResultIsPlaced) {
  // There the real finding would come first.
  ExpectEveryScaledResultPlaced(HasNarrowPooling() ? GraphOfFusions() : GraphOfEveryKind());
  ExpectEveryScaledResultPlaced(GraphOfOtherKinds());
  if (Has("fuse")) ExpectEveryScaledResultPlaced(HealthyFusions());
}

TEST_P(Conformance, EveryOperationReplays) {
  ExpectEveryOperationReplays(HasNarrowPooling() ? GraphOfFusions() : GraphOfEveryKind());
  ExpectEveryOperationReplays(GraphOfOtherKinds());
  if (Has("fuse")) ExpectEveryOperationReplays(HealthyFusions());
}

TEST_P(Conformance, EveryScaledResultOfATransformerIsPlaced) {
  ExpectEveryScaledResultPlaced(GraphOfTransformerKinds(HasRecentNorms()));
}

TEST_P(Conformance, EveryOperationOfATransformerReplays) {
  ExpectEveryOperationReplays(GraphOfTransformerKinds(HasRecentNorms()));
}

TEST_P(Conformance, EveryResultOnVolumesIsPlacedAndReplays) {
  ExpectEveryScaledResultPlaced(GraphOfVolumes());
  ExpectEveryOperationReplays(GraphOfVolumes());
}

std::string TestName(const testing::TestParamInfo<const char*>& info) {
  std::string name = info.param;
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Cpu, Conformance,
                         testing::Values("reference", "onednn", "onednn:layout=nchw",
                                         "onednn:layout=nhwc,threads=3", "onednn:isa=avx2",
                                         "onednn:isa=sse41,threads=1,strict=on"),
                         TestName);
INSTANTIATE_TEST_SUITE_P(Rewritten, Conformance,
                         testing::Values("onednn:fuse=on", "reference:dtype=bf16,fuse=on",
                                         "reference:dtype=f16", "reference:dtype=f16,fuse=on",
                                         "onednn:dtype=bf16,isa=avx512_core_bf16",
                                         "onednn:dtype=f16,isa=avx512_core_fp16",
                                         "onednn:dtype=bf16,fuse=on,isa=avx512_core_amx",
                                         "onednn:dtype=f16,fuse=on,isa=avx512_core_fp16"),
                         TestName);
// scripts/setup fetches both.
INSTANTIATE_TEST_SUITE_P(
    OtherBuilds, Conformance,
    testing::Values("onednn:fuse=on,library=/usr/lib/x86_64-linux-gnu/libdnnl.so.2",
                    "onednn:library=.deps/older-onednn"),
    TestName);
INSTANTIATE_TEST_SUITE_P(Gpu, Conformance,
                         testing::Values("cudnn", "cudnn:layout=nhwc", "cudnn:deterministic=on",
                                         "cudnn:math=tf32", "cudnn:math=tf32,layout=nhwc",
                                         "cudnn:engine=fft", "cudnn:engine=winograd",
                                         "cudnn:strict=on", "cudnn:fuse=on",
                                         "cudnn:fuse=on,layout=nchw,math=tf32", "cudnn:dtype=bf16",
                                         "cudnn:dtype=f16", "cudnn:dtype=bf16,fuse=on,layout=nchw",
                                         "cudnn:dtype=f16,fuse=on,deterministic=on"),
                         TestName);

TEST(ConformanceSuite, ReachesEveryOpcode) {
  std::set<int> reached;
  for (const v1::Mode mode : {v1::MODE_TRAINING, v1::MODE_INFERENCE}) {
    v1::Comparison request = TestRequest({"reference", "reference:dtype=bf16,fuse=on"});
    request.set_mode(mode);
    for (const Graph& graph :
         {GraphOfEveryKind(), GraphOfOtherKinds(), GraphOfFusions(), GraphOfTransformerKinds()}) {
      ASSERT_OK_AND_ASSIGN(const Job job, TestJob(graph, request));
      for (const Job::Side& side : job.sides) {
        for (const Operation& operation : side.program.operations())
          reached.insert(operation.opcode());
      }
    }
  }
  EXPECT_THAT(reached, testing::IsSupersetOf(
                           {FORMULA, TRANSPOSED_CONVOLUTION, ATTENTION, ATTENTION_BACKWARD}));
  // The others from OPAQUE on occur only in traces.
  for (int opcode = 1; opcode < OPAQUE; ++opcode)
    EXPECT_EQ(reached.contains(opcode), Opcode_IsValid(opcode)) << opcode;
}

}  // namespace
}  // namespace zooparity
