#include "server/workflows/suite/suite.h"

#include <gmock/gmock.h>

#include "server/engine/request/request.h"
#include "server/engine/verdict/gate.h"
#include "server/workflows/suite/suite_report.h"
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

v1::Suite Read(const std::string& yaml) {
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

v1::RunSuiteRequest RequestOf(const v1::Suite& suite) {
  v1::RunSuiteRequest request;
  *request.mutable_suite() = suite;
  return request;
}

v1::SuiteReport RunAll(const v1::Suite& suite, Runner& runner,
                       const SuiteRunOptions& options = {}) {
  std::vector<v1::EndedCase> cases;
  const auto add = [&](v1::EndedCase ended) { cases.push_back(std::move(ended)); };
  EXPECT_EQ(RunCases(RequestOf(suite), options, runner, add), absl::OkStatus());
  return ReportOfSuite(suite, cases, kSuiteStopped, {}, {});
}

TEST(SuiteRun, IsNoPassUntilEachCaseHasEnded) {
  const v1::Suite suite = Read(kThreeCases);
  std::vector<v1::EndedCase> cases;
  const auto outcome = [&] { return ReportOfSuite(suite, cases, kSuiteStopped, {}, {}).outcome(); };
  std::vector<v1::Outcome> so_far = {outcome()};
  FakeRunner runner = Passing();
  const auto add = [&](v1::EndedCase ended) {
    cases.push_back(std::move(ended));
    so_far.push_back(outcome());
  };
  EXPECT_EQ(RunCases(RequestOf(suite), {}, runner, add), absl::OkStatus());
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
  v1::RunSuiteRequest request = RequestOf(Read(kThreeCases));
  request.add_only("a");
  const v1::Suite part = SuiteOf(request, Files()).value();
  EXPECT_THAT(RunAll(part, runner).unused_known_faults(), IsEmpty());
}

TEST(SuiteRun, BeginsCasesAheadUnderTheIdsThatItRunsThemBy) {
  FakeRunner runner = Passing();
  runner.lookahead = 2;
  RunAll(Read(kThreeCases), runner, {.id = "job"});
  EXPECT_THAT(runner.calls, ElementsAre("begin job/a/1", "begin job/b/1", "run job/a/1",
                                        "begin job/c/1", "run job/b/1", "run job/c/1"));
}

TEST(SuiteRun, LeavesTheRestForAnotherAttemptIfTheServerStops) {
  FakeRunner runner([](const auto&) { return absl::UnavailableError("it is stopping"); });
  const absl::Status status = RunCases(RequestOf(Read(kThreeCases)), {.id = "job", .first = 1},
                                       runner, [](const v1::EndedCase&) { ADD_FAILURE(); });
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(runner.calls, ElementsAre("run job/b/1"));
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
  v1::RunSuiteRequest request = RequestOf(Read(std::string(kThreeCases) + "labels: {team: gpu}\n"));
  request.add_only("[ab]");
  request.mutable_labels()->insert({{"branch", "main"}, {"team", ""}});
  request.mutable_overrides()->add_backends("reference");
  ASSERT_OK_AND_ASSIGN(const v1::Suite suite, SuiteOf(request, Files()));
  ASSERT_EQ(suite.cases_size(), 2);
  EXPECT_THAT(suite.cases(1).backends(), ElementsAre("reference"));
  EXPECT_THAT(suite.cases(1).labels(), ElementsAre(testing::Pair("branch", "main")));
  request.add_only("d");
  EXPECT_THAT(SuiteOf(request, Files()).status().ToString(), HasSubstr("has no case 'd'"));
}

TEST(Suite, AShortFileThatComesToAHugeSuiteIsRefused) {
  std::string yaml =
      "models: [resnet18_v1]\nlabels: {note: " + std::string(100'000, 'x') + "}\nseeds: [0";
  for (int seed = 1; seed < 1000; ++seed) yaml += ", " + std::to_string(seed);
  EXPECT_THAT(ParseSuite(yaml + "]", "s.yaml", Files()).status().ToString(),
              HasSubstr("over 64 MiB"));
}

TEST(Suite, FindsPathsFromItsOwnFolderAndWritesNoFiles) {
  const ScratchFolder folder;
  const std::string head = "models: [resnet18_v1]\n";
  ASSERT_OK_AND_ASSIGN(const v1::Suite suite,
                       ReadSuite(folder.Write("a.yaml", head + "data: x.rec\nweights: /w")));
  EXPECT_EQ(suite.cases(0).data(), folder / "x.rec");
  EXPECT_EQ(suite.cases(0).weights(), "/w");
  EXPECT_EQ(suite.cases(0).model(), "resnet18_v1");
  EXPECT_THAT(ReadSuite(folder.Write("b.yaml", head + "dump_to: out")).status().ToString(),
              HasSubstr("line 2: 'dump_to' is no key"));
}

}  // namespace
}  // namespace zooparity
