#include <gmock/gmock.h>

#include "server/engine/request/request.h"
#include "server/engine/verdict/gate.h"
#include "server/workflows/suite/suite_run.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kThreeCases = R"(
name: nightly
models: [{model: resnet18_v1, name: a}, {model: resnet18_v1, name: b}, {model: resnet18_v1, name: c}]
sides: [onednn, cudnn]
accept: [{name: old, reason: reported, layer: conv, case: a}, {name: gone, reason: r, layer: fc}]
)";

Suite Read(const std::string& yaml) {
  const ScratchFolder folder;
  return ReadSuite(folder.Write("suite.yaml", yaml)).value();
}

v1::Report Ended(v1::Report report, const v1::Comparison& request) {
  *report.mutable_comparison() = WithDefaults(request);
  ApplyGate(report);
  return report;
}

FakeRunner Passing() {
  return FakeRunner([](const v1::Comparison& request) { return Ended(Healthy(), request); });
}

std::vector<v1::Outcome> OutcomesOf(const v1::SuiteReport& report) {
  std::vector<v1::Outcome> outcomes;
  for (const v1::CaseResult& result : report.cases()) outcomes.push_back(result.outcome());
  return outcomes;
}

v1::SuiteReport RunAll(Suite suite, Runner& runner, SuiteRun::Options options = {}) {
  SuiteRun run(std::move(suite), {}, std::move(options));
  run.Run(runner, [](const auto&) {});
  return run.Snapshot();
}

TEST(SuiteRun, IsNoPassUntilEachCaseHasEnded) {
  SuiteRun run(Read(kThreeCases), {}, {});
  std::vector<v1::Outcome> so_far = {run.Snapshot().outcome()};
  FakeRunner runner = Passing();
  run.Run(runner, [&](const SuiteRun::EndedCase& ended) {
    EXPECT_EQ(run.Snapshot().cases(ended.index).outcome(), v1::OUTCOME_PASS);
    so_far.push_back(run.Snapshot().outcome());
  });
  EXPECT_THAT(so_far, ElementsAre(v1::OUTCOME_NO_VERDICT, v1::OUTCOME_NO_VERDICT,
                                  v1::OUTCOME_NO_VERDICT, v1::OUTCOME_PASS));
}

TEST(SuiteRun, HoldsEachCaseAgainstItsOwnKnownFaults) {
  FakeRunner runner([](const v1::Comparison& request) -> absl::StatusOr<v1::Report> {
    if (request.case_name() == "c") return absl::InvalidArgumentError("no such file");
    return Ended(Faulty(v1::FINDING_KIND_WRONG), request);
  });
  const v1::SuiteReport report = RunAll(Read(kThreeCases), runner);
  EXPECT_THAT(OutcomesOf(report),
              ElementsAre(v1::OUTCOME_TOLERATED, v1::OUTCOME_FAIL, v1::OUTCOME_REFUSED));
  EXPECT_EQ(report.outcome(), v1::OUTCOME_FAIL);
  // The case that was refused might have had it.
  EXPECT_THAT(report.unused_known_faults(), IsEmpty());
}

TEST(SuiteRun, CallsAKnownFaultUnusedOnlyIfTheWholeSuiteRan) {
  FakeRunner runner = Passing();
  EXPECT_THAT(RunAll(Read(kThreeCases), runner).unused_known_faults(), ElementsAre("gone", "old"));
  const Suite part = ChooseCases(Read(kThreeCases), {.only = {"a"}}).value();
  EXPECT_THAT(RunAll(part, runner).unused_known_faults(), IsEmpty());
}

TEST(SuiteRun, BeginsCasesAheadUnderTheIdsThatItRunsThemBy) {
  FakeRunner runner = Passing();
  runner.lookahead = 2;
  RunAll(Read(kThreeCases), runner, {.request_id = "job"});
  EXPECT_THAT(runner.calls, ElementsAre("begin job/a/1", "begin job/b/1", "run job/a/1",
                                        "begin job/c/1", "run job/b/1", "run job/c/1"));
}

TEST(SuiteRun, DoesNotWaitForALostServerAgain) {
  FakeRunner runner([](const auto&) { return absl::UnavailableError("it is away"); });
  const v1::SuiteReport report = RunAll(Read(kThreeCases), runner);
  EXPECT_EQ(runner.calls.size(), 1);
  EXPECT_EQ(std::pair(report.cases(2).outcome(), report.cases(2).reason()),
            std::pair(v1::OUTCOME_NO_VERDICT, std::string("it is away")));
}

TEST(SuiteRun, SkipsAMissingSideOnlyIfAsked) {
  for (const bool skips : {false, true}) {
    FakeRunner runner([](const v1::Comparison& request) {
      v1::Report report = Healthy();
      report.set_verdict(v1::VERDICT_INCONCLUSIVE);
      return Ended(report, request);
    });
    EXPECT_EQ(RunAll(Read(kThreeCases), runner, {.skips_missing_sides = skips}).outcome(),
              v1::OUTCOME_NO_VERDICT);
    EXPECT_EQ(runner.calls.size(), skips ? 1 : 3);
  }
}

TEST(Suite, AChoiceReplacesListsAndChangesLabels) {
  SuiteChoice choice{.only = {"[ab]"}, .labels = {{"branch", "main"}, {"team", ""}}};
  choice.overrides.add_backends("reference");
  const Suite whole = Read(std::string(kThreeCases) + "labels: {team: gpu}\n");
  ASSERT_OK_AND_ASSIGN(const Suite suite, ChooseCases(whole, choice));
  ASSERT_EQ(suite.cases.size(), 2);
  EXPECT_THAT(suite.cases[1].backends(), ElementsAre("reference"));
  EXPECT_THAT(suite.cases[1].labels(), ElementsAre(testing::Pair("branch", "main")));
  EXPECT_THAT(ChooseCases(whole, {.only = {"d"}}).status().ToString(),
              HasSubstr("has no case 'd'"));
}

TEST(Suite, FindsPathsFromItsOwnFolderAndWritesNoFiles) {
  const ScratchFolder folder;
  const std::string head = "models: [resnet18_v1]\n";
  ASSERT_OK_AND_ASSIGN(const Suite suite,
                       ReadSuite(folder.Write("a.yaml", head + "data: x.rec\nweights: /w")));
  EXPECT_EQ(suite.cases[0].data(), folder / "x.rec");
  EXPECT_EQ(suite.cases[0].weights(), "/w");
  EXPECT_EQ(suite.cases[0].model(), "resnet18_v1");
  EXPECT_THAT(ReadSuite(folder.Write("b.yaml", head + "dump_to: out")).status().ToString(),
              HasSubstr("line 2: 'dump_to' is no key"));
}

}  // namespace
}  // namespace zooparity
