// Sweeps through real workers and the real judge, with faults planted in chosen implementations.

#include "server/workflows/sweep/sweep.h"

#include <map>
#include <set>

#include "core/base/status_macros.h"
#include "core/program/sizes.h"
#include "models/zoo/stem.h"
#include "server/api/listings.h"
#include "server/engine/plan/seeded_operation.h"
#include "server/workflows/sweep/drawn_layers.h"
#include "server/workflows/sweep/operations.h"
#include "server/workflows/sweep/plan.h"
#include "tests/support/graph_runs.h"
#include "tests/support/status_matchers.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;

// The fault for a run, if it is to have one.
using Saboteur = std::function<std::string(const v1::Comparison&, const Program&)>;

std::vector<SideSpec> Settings(const std::string& text) {
  return SidesToSweep(text, DescribeBackends(TestPool())).value();
}

v1::SweepReport SweepOf(const Graph& graph, const std::string& side, const Saboteur& saboteur) {
  SweepPlan plan{.request = TestRequest({}), .backends = {Settings(side)}, .model = graph};
  plan.request.set_repeat(2);
  FakeRunner runner([&](v1::Comparison request) -> absl::StatusOr<v1::Report> {
    const std::string fault = saboteur(request, ParseOperation(request.operation()).value());
    // No screen or allowance may keep anything out of a sweep's report.
    EXPECT_TRUE(request.full_audit() && request.strict_sums());
    request.clear_inject();
    if (!fault.empty()) request.add_inject(fault);
    // Only a kernel that never returns is given so little time.
    if (fault == "hang") request.set_timeout(0.1);
    ASSIGN_OR_RETURN(const Job job, PlanJob(request, TestPool().catalog()));
    return RunJob(job);
  });
  return Sweep(runner, plan, {[](const auto&) {}, [](const auto&) {}}).value();
}

Graph ThreeConvolutions() {
  return Around({2, 16, 12, 12}, [](GraphBuilder& graph, NodeId x) {
    x = graph.Convolution("plain", x, {16, Padded(3)});
    x = graph.Convolution("strided", x, {16, Padded(3, 2)});
    return graph.Convolution("strided_again", x, {24, Padded(5, 3)});
  });
}

// For the reference kernel of one pass, which the library never chooses itself.
bool IsLastResort(const v1::Comparison& request, const Program& excerpt, Opcode opcode) {
  return request.implementation() == "ref:any" && SubjectOf(excerpt).opcode() == opcode;
}

TEST(Sweep, TriesEachImplementationOnceInEachVariant) {
  const v1::SweepReport report =
      SweepOf(ThreeConvolutions(), "onednn:isa=sse41,layout=nchw", [](auto&, auto&) { return ""; });
  EXPECT_EQ(report.verdict(), v1::VERDICT_PASS) << report.reason();
  ASSERT_GE(report.sides_size(), 2);
  std::map<std::string, int> trials;
  for (const v1::Trial& trial : report.trials()) {
    if (trial.layer() != "plain" || trial.phase() != v1::PHASE_FORWARD) continue;
    ++trials[trial.is_default() ? "chosen" : trial.implementation()];
    EXPECT_GT(trial.seconds(), 0);
    EXPECT_GT(trial.relative_error(), 0);
    EXPECT_EQ(trial.stability(), v1::STABILITY_BITWISE_STABLE);
  }
  EXPECT_EQ(trials["chosen"], report.sides_size());
  EXPECT_EQ(trials["ref:any"], 1);
}

TEST(Sweep, ReportsOneBugOnceAndAtItsSmallest) {
  const v1::SweepReport report =
      SweepOf(ThreeConvolutions(), "onednn:isa=auto,layout=nchw,threads=1",
              [](const auto& request, const Program& excerpt) {
                const bool strikes = IsLastResort(request, excerpt, CONVOLUTION_BACKWARD_WEIGHTS) &&
                                     Slides::Of(SubjectOf(excerpt)).columns.stride > 1 &&
                                     SizesOf(excerpt)->channels() >= 5;
                // One bug may have many symptoms.
                return !strikes                                   ? ""
                       : SizesOf(excerpt)->output_channels() > 16 ? "sticky-fault"
                                                                  : "overrun";
              });
  EXPECT_EQ(report.verdict(), v1::VERDICT_FAIL);
  ASSERT_EQ(report.bugs_size(), 1);
  const v1::Bug& bug = report.bugs(0);
  EXPECT_EQ(bug.failures(), 2);
  EXPECT_EQ(bug.trial().implementation(), "ref:any");
  EXPECT_THAT(bug.traits(), ElementsAre("strided"));
  EXPECT_EQ(bug.trial().operation(), "1x5x1x1, 1x1x1x1 -> 1x5x1x1, window 1x1, stride 1x2");
}

TEST(Sweep, AKernelThatLosesBitsHidesNoWorseBug) {
  const v1::SweepReport report =
      SweepOf(ThreeConvolutions(), "onednn:isa=auto,layout=nchw,threads=1",
              [](const auto& request, const Program& excerpt) {
                if (!IsLastResort(request, excerpt, CONVOLUTION)) return "";
                if (Slides::Of(SubjectOf(excerpt)).columns.stride > 1) return "overrun";
                return SizesOf(excerpt)->channels() > 2 ? "silent-tf32" : "";
              });
  std::vector<v1::FindingKind> kinds;
  for (const v1::Bug& bug : report.bugs()) kinds.push_back(bug.finding().kind());
  EXPECT_THAT(kinds, IsSupersetOf({v1::FINDING_KIND_REDUCED_PRECISION, v1::FINDING_KIND_OVERRUN}));
}

TEST(Sweep, GoesOnAfterCrashesAndHangs) {
  const v1::SweepReport report =
      SweepOf(ThreeConvolutions(), "onednn:isa=auto,layout=nchw,threads=1",
              [](const auto& request, const Program& excerpt) {
                if (IsLastResort(request, excerpt, CONVOLUTION)) return "sticky-fault";
                return IsLastResort(request, excerpt, DENSE) ? "hang" : "";
              });
  ASSERT_EQ(report.bugs_size(), 2);
  EXPECT_EQ(report.bugs(0).finding().kind(), v1::FINDING_KIND_CRASHED);
  EXPECT_EQ(report.bugs(0).failures(), 4);
  EXPECT_EQ(report.bugs(1).finding().kind(), v1::FINDING_KIND_HUNG);
  EXPECT_EQ(report.trials().rbegin()->phase(), v1::PHASE_UPDATE);
  EXPECT_EQ(report.trials().rbegin()->verdict(), v1::VERDICT_PASS);
}

TEST(Sweep, TakesNoKernelForHungThatPassesWithMoreTime) {
  int calls = 0;
  const v1::SweepReport report =
      SweepOf(ThreeConvolutions(), "onednn:isa=auto,layout=nchw,threads=1",
              [&](const auto& request, const Program& excerpt) {
                return IsLastResort(request, excerpt, DENSE) && calls++ == 0 ? "hang" : "";
              });
  EXPECT_EQ(report.verdict(), v1::VERDICT_INCONCLUSIVE);
  EXPECT_THAT(report.reason(), HasSubstr("exceeded --timeout once"));
  EXPECT_EQ(report.bugs_size(), 0);
}

TEST(DrawnLayers, FollowFromTheSeedAndAreAwkward) {
  const SideSpec side = Settings("onednn:fuse=on")[0];
  std::set<Opcode> opcodes;
  std::set<std::string> traits;
  for (int number = 0; number < 400; ++number) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Program> passes,
                         DrawLayer(FamiliesOf({}).value(), 7, number, 0, side));
    ASSERT_OK_AND_ASSIGN(const std::vector<Program> again,
                         DrawLayer(FamiliesOf({}).value(), 7, number, 0, side));
    for (size_t i = 0; i < passes.size(); ++i) {
      ASSERT_EQ(passes[i].SerializeAsString(), again.at(i).SerializeAsString());
      ASSERT_OK_AND_ASSIGN(const v1::Sizes sizes, SizesOf(passes[i]));
      const Slide rows = Slides::Of(SubjectOf(passes[i])).rows;
      opcodes.insert(SubjectOf(passes[i]).opcode());
      traits.merge(TraitsOf(passes[i]));
      if (rows.stride > rows.size) traits.insert("skipping");
      if (rows.extra_end_padding != 0) traits.insert("uneven");
      if (sizes.channels() % 16 == 1 && sizes.channels() > 1) traits.insert("tail");
    }
  }
  EXPECT_THAT(traits,
              IsSupersetOf({"3-D", "dilated", "grouped", "masked", "skipping", "tail", "uneven"}));
  EXPECT_THAT(opcodes,
              IsSupersetOf({CONVOLUTION_BACKWARD_WEIGHTS, FUSED_CONVOLUTION, MAX_POOL_BACKWARD,
                            BATCH_NORM_RELU_BACKWARD, DENSE, MATRIX_PRODUCT, CONCAT, RESAMPLE,
                            TRANSPOSED_CONVOLUTION, LAYER_NORM_BACKWARD, GROUP_NORM,
                            RMS_NORM_BACKWARD, ATTENTION_BACKWARD, FORMULA}));
}

TEST(SweptSides, LeaveAloneWhatWasGiven) {
  std::vector<std::string> texts;
  for (const SideSpec& side : Settings("onednn:isa=avx2,threads=2")) texts.push_back(side.text);
  EXPECT_THAT(texts,
              ElementsAre("onednn:isa=avx2,threads=2", "onednn:isa=avx2,layout=nchw,threads=2",
                          "onednn:isa=avx2,layout=nhwc,threads=2"));
}

TEST(SweepPlan, TakesAModelOrDrawsLayersForAMinute) {
  const v1::ListBackendsResponse installed = DescribeBackends(TestPool());
  v1::SweepRequest asked;
  asked.mutable_comparison()->add_backends("onednn:isa=avx2,threads=2");
  EXPECT_THAT(PlanSweep(asked, installed, Files()).status().ToString(),
              HasSubstr("either --model or --random"));
  asked.set_random(true);
  ASSERT_OK_AND_ASSIGN(const SweepPlan plan, PlanSweep(asked, installed, Files()));
  EXPECT_EQ(std::tuple(plan.seconds, plan.request.repeat(), plan.backends.at(0).size()),
            std::tuple(60.0, 2, 3U));
}

TEST(SeededOperation, IsRefusedIfItIsNoneOrNamesAnImplementationThatIsNotOnOffer) {
  v1::Comparison request;
  request.add_backends("onednn");
  request.set_operation("no program");
  EXPECT_TRUE(absl::IsInvalidArgument(PlanJob(request, TestPool().catalog()).status()));

  Program excerpt = DrawLayer(FamiliesOf({}).value(), 7, 0, 0, Settings("onednn")[0]).value().at(0);
  request.set_operation(excerpt.SerializeAsString());
  request.set_implementation("jit:sparc");
  ASSERT_OK_AND_ASSIGN(const Job job, PlanJob(request, TestPool().catalog()));
  EXPECT_EQ(RunJob(job)->verdict(), v1::VERDICT_INCONCLUSIVE);

  excerpt.mutable_operations(0)->set_inputs(0, 99);
  request.set_operation(excerpt.SerializeAsString());
  EXPECT_TRUE(absl::IsInvalidArgument(PlanJob(request, TestPool().catalog()).status()));
}

}  // namespace
}  // namespace zooparity
