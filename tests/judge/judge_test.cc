#include "judge/judge.h"

#include <array>
#include <atomic>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "core/recording/fingerprint.h"
#include "judge/findings/coverage.h"
#include "tests/support/graph_runs.h"
#include "tests/support/one_operation.h"
#include "tests/support/reference_run.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

template <typename Messages>
std::multiset<std::string> InAnyOrder(const Messages& messages) {
  std::multiset<std::string> texts;
  for (const auto& message : messages) texts.insert(message.ShortDebugString());
  return texts;
}

class JudgeTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(Job job,
                         TestJob(GraphOfEveryKind(), TestRequest({"reference", "reference"})));
    ASSERT_OK_AND_ASSIGN(run_, ReferenceRun::Start(std::move(job)));
    ASSERT_OK(run_->Step(0));
    judge_.emplace(run_->inputs(), std::vector{run_->recording()});
  }

  // As if something had written to the tensor after its operation.
  void Overwrite(const TensorKey& key, double value) {
    Values values = run_->View(key).Read();
    values.back() = value;
    run_->View(key).Write(values);
  }

  // As if the worker itself had left that value.
  void Miscompute(const TensorKey& key, double value) {
    Overwrite(key, value);
    const TensorId id = run_->recording().Find(key).value();
    const std::span<std::byte> buffer = run_->recording().Buffer(id);
    run_->recording().fingerprints()[id] = Fingerprint(buffer.data(), buffer.size());
  }

  // Of the operations from `first` up to `end`, for side 0.
  wire::Window WindowOf(int first, int end) const {
    wire::Window window;
    window.set_first_operation(first);
    window.set_end_operation(end);
    if (end == Operations()) window.set_end(wire::Window::END_OF_STEP);
    return window;
  }

  int Operations() const { return run_->recording().program().operations_size(); }

  wire::Judgement Judged(int step, const std::vector<wire::Window>& windows) {
    wire::JudgeRequest::Judge request;
    request.set_step(step);
    request.mutable_windows()->Assign(windows.begin(), windows.end());
    return judge_->JudgeWindows(request, [](int64_t /*done*/, int64_t /*total*/) {});
  }

  wire::Judgement Judged(int step) { return Judged(step, {WindowOf(0, Operations())}); }

  // Two sides that share the recording, each cut into windows of its own length.
  wire::Judgement JudgedInWindows(std::array<int, 2> lengths) {
    judge_.emplace(run_->inputs(), std::vector{run_->recording(), run_->recording()});
    wire::Judgement whole;
    for (int round = 0; whole.completed_size() < 2; ++round) {
      std::vector<wire::Window> windows;
      for (int side = 0; side < 2; ++side) {
        if (const int first = round * lengths[side]; first < Operations())
          windows.emplace_back(WindowOf(first, std::min(first + lengths[side], Operations())))
              .set_side(side);
      }
      whole.MergeFrom(Judged(0, windows));
    }
    return whole;
  }

  std::vector<std::pair<v1::FindingKind, TensorKey>> Findings(int step = 0) {
    const wire::Judgement judgement = Judged(step);
    std::vector<std::pair<v1::FindingKind, TensorKey>> findings;
    for (const v1::Finding& finding : judgement.findings()) {
      findings.emplace_back(finding.kind(),
                            TensorKey(finding.layer(), finding.phase(), finding.tensor()));
    }
    return findings;
  }

  std::unique_ptr<ReferenceRun> run_;
  std::optional<Judge> judge_;
};

TEST_F(JudgeTest, AuditsEveryComputedTensor) {
  const wire::Judgement judgement = Judged(0);
  EXPECT_THAT(judgement.findings(), IsEmpty());
  EXPECT_EQ(
      std::ranges::count(judgement.audits(), v1::AUDIT_OUTCOME_WITHIN_BOUND, &v1::Audit::outcome),
      std::ranges::count(run_->recording().program().tensors(), ORIGIN_COMPUTED, &Tensor::origin));
  EXPECT_EQ(judgement.losses().at(0), run_->Loss());
}

TEST_F(JudgeTest, ATensorChangedLaterBlamesNeitherItsProducerNorItsConsumers) {
  const TensorKey key = {"max", v1::PHASE_FORWARD, "output"};
  Overwrite(key, 1234);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED, key)));
}

TEST_F(JudgeTest, AnInputThatIsNotTheServersIsCorrupted) {
  const TensorKey key = {"conv", v1::PHASE_UNSPECIFIED, "weight"};
  Miscompute(key, 0.5);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED, key)));
}

TEST_F(JudgeTest, AWeightThatIsNotTheLastUpdateIsCorrupted) {
  EXPECT_THAT(Findings(0), IsEmpty());
  Overwrite({"conv", v1::PHASE_UPDATE, "bias"}, 0.5);
  ASSERT_OK(run_->Step(1));
  EXPECT_THAT(Findings(1),
              ElementsAre(std::pair(v1::FINDING_KIND_CORRUPTED,
                                    TensorKey("conv", v1::PHASE_UNSPECIFIED, "bias"))));
}

TEST_F(JudgeTest, ANanIsBlamedOnTheOperationThatMadeIt) {
  const TensorKey key = {"norm", v1::PHASE_FORWARD, "output"};
  Miscompute(key, NAN);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_NON_FINITE, key)));
}

TEST_F(JudgeTest, WhatAnOverrunCorruptedIsFoldedUnderIt) {
  const TensorKey culprit = {"conv", v1::PHASE_FORWARD, "output"};
  run_->recording().output_overruns()[run_->recording().Find(culprit).value()].behind = kGuardBytes;
  Overwrite({"first", v1::PHASE_UNSPECIFIED, "weight"}, 1234);
  EXPECT_THAT(Findings(), ElementsAre(std::pair(v1::FINDING_KIND_OVERRUN, culprit)));
  const v1::Finding cause = Judged(0).findings(0);
  ASSERT_EQ(cause.consequences_size(), 1);
  EXPECT_EQ(std::pair(cause.consequences(0).kind(), cause.consequences(0).layer()),
            std::pair(v1::FINDING_KIND_CORRUPTED, std::string("first")));
}

TEST_F(JudgeTest, TheBordersOfWindowsChangeNothing) {
  Miscompute({"norm", v1::PHASE_FORWARD, "output"}, 1234);
  const wire::Judgement whole = JudgedInWindows({Operations(), Operations()});
  ASSERT_THAT(whole.findings(), testing::Not(IsEmpty()));
  ASSERT_EQ(whole.divergences_size() * 2, whole.audits_size());
  for (const std::array<int, 2> lengths : {std::array{1, 7}, std::array{9, 2}}) {
    const wire::Judgement cut = JudgedInWindows(lengths);
    EXPECT_EQ(InAnyOrder(cut.findings()), InAnyOrder(whole.findings()));
    EXPECT_EQ(InAnyOrder(cut.audits()), InAnyOrder(whole.audits()));
    EXPECT_EQ(InAnyOrder(cut.divergences()), InAnyOrder(whole.divergences()));
    EXPECT_EQ(cut.coverages().at(1).audited_operations(), Operations());
    EXPECT_EQ(cut.tolerance_scores().size(), 1);
  }
}

TEST_F(JudgeTest, ATensorThatChangesBetweenTwoWindowsIsCorrupted) {
  const Program& program = run_->recording().program();
  const TensorKey key = KeyOf(program.tensors(program.operations(0).outputs(0)));
  EXPECT_THAT(Judged(0, {WindowOf(0, 1)}).findings(), IsEmpty());
  Miscompute(key, 1234);
  const wire::Judgement rest = Judged(0, {WindowOf(1, Operations())});
  ASSERT_EQ(rest.findings_size(), 1);
  EXPECT_EQ(std::pair(rest.findings(0).kind(), rest.findings(0).layer()),
            std::pair(v1::FINDING_KIND_CORRUPTED, std::get<0>(key)));
}

TEST_F(JudgeTest, ALaterWindowMayBringMoreOfTheProgram) {
  const wire::Judgement whole = Judged(0);
  wire::Window first = WindowOf(0, 3), second = WindowOf(3, Operations());
  Manifest& manifest = *first.mutable_manifest() = run_->recording().manifest();
  const auto move_tail = [](auto& from, auto& to) {
    to.Add(from.begin() + 3, from.end());
    from.DeleteSubrange(3, from.size() - 3);
  };
  move_tail(*manifest.mutable_program()->mutable_operations(),
            *second.mutable_manifest()->mutable_program()->mutable_operations());
  move_tail(*manifest.mutable_plan()->mutable_implementations(),
            *second.mutable_manifest()->mutable_plan()->mutable_implementations());
  wire::Judgement cut = Judged(0, {first});
  cut.MergeFrom(Judged(0, {second}));
  EXPECT_EQ(InAnyOrder(cut.audits()), InAnyOrder(whole.audits()));
}

TEST(RelativeError, OfAFindingFollowsTheSizeOfItsFault) {
  const auto error_of = [](const char* fault) {
    v1::Comparison request = TestRequest({"reference", "reference"});
    request.add_inject(fault);
    return RunGraph(GraphOfEveryKind(), request).value().findings().at(0).relative_error();
  };
  EXPECT_NEAR(error_of("scaled-output:factor=1.001"), 1e-3, 1e-6);
  EXPECT_NEAR(error_of("scaled-output:factor=2"), 1, 1e-6);
  EXPECT_EQ(error_of("unwritten-tail"), INFINITY);
}

// The figure is a promise, and not far from the truth.
TEST(SmallestFault, IsFoundAndATenthOfItMostlyIsNot) {
  ASSERT_OK_AND_ASSIGN(const v1::Report healthy,
                       RunGraph(GraphOfEveryKind(), TestRequest({"onednn", "onednn"})));
  int planted = 0, tenths_found = 0;
  for (const v1::Audit& audit : healthy.audits()) {
    if (audit.side() != 1 || audit.step() != 1 || audit.trivial()) continue;
    const auto is_found = [&](const char* kind, double factor) {
      v1::Comparison request = healthy.comparison();
      request.add_inject(absl::StrFormat("%s:step=1,layer=%s,phase=%s,tensor=%s,factor=%.17g", kind,
                                         audit.layer(), Name(audit.phase()), audit.tensor(),
                                         factor));
      return RunGraph(GraphOfEveryKind(), request).value().verdict() == v1::VERDICT_FAIL;
    };
    EXPECT_TRUE(is_found("scaled-output", 1 + audit.smallest_scale())) << audit.DebugString();
    EXPECT_TRUE(is_found("stray-element", audit.smallest_element())) << audit.DebugString();
    tenths_found += is_found("scaled-output", 1 + audit.smallest_scale() / 10);
    ++planted;
  }
  EXPECT_GT(planted, 40);
  EXPECT_LT(tenths_found, planted / 10);
}

TEST(Coverage, NamesAnOperationOfWhichOnlyALaterResultIsUnchecked) {
  const Program program = OneOperation(OPAQUE, {}, {{{2}}, {{2}}});
  const v1::Coverage coverage =
      CoverageOf(program, {{{.outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND},
                            {.output = 1, .has_no_rule = true, .unchecked_reason = "why"}}});
  ASSERT_EQ(coverage.unchecked_size(), 1);
  EXPECT_EQ(coverage.unchecked(0).reason(), "why");
}

TEST(TaskPool, RunsEachTaskOnceWithinTheBudget) {
  std::atomic<int64_t> in_flight = 0, runs = 0, excesses = 0;
  std::vector<Task> tasks;
  for (int64_t i = 0; i < 200; ++i) {
    const int64_t bytes = kJudgeMemoryBudget / 8 * (i % 10);
    tasks.push_back({bytes, [&, bytes] {
                       if ((in_flight += bytes) > std::max(bytes, kJudgeMemoryBudget)) ++excesses;
                       usleep(200);
                       in_flight -= bytes;
                       ++runs;
                     }});
  }
  int64_t reported = 0;
  RunTasks(
      tasks, [&](int64_t done, int64_t /*total*/) { reported = done; }, kJudgeMemoryBudget);
  EXPECT_EQ(std::tuple(runs.load(), reported, excesses.load()), std::tuple(200, 200, 0));
}

}  // namespace
}  // namespace zooparity
