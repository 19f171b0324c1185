#include "server/engine/verdict/ledger.h"

#include <gmock/gmock.h>

#include <cmath>
#include <string>
#include <vector>

#include "server/engine/verdict/frequency.h"

namespace zooparity {
namespace {

// With no failure or no success the interval has a closed form; the rest are from SciPy's beta.ppf.
TEST(Frequency, HasTheExactInterval) {
  struct Case {
    int failures, runs;
    double low, high;
  };
  for (const Case& expected : std::vector<Case>{{0, 100, 0, 1 - std::pow(0.05, 0.01)},
                                                {5, 5, std::pow(0.025, 0.2), 1},
                                                {2, 100, 0.00243134, 0.07038393},
                                                {20'000, 1'000'000, 0.01972650, 0.02027628}}) {
    const v1::Frequency frequency = FrequencyOf(expected.failures, expected.runs);
    EXPECT_NEAR(frequency.low(), expected.low, 1e-8);
    EXPECT_NEAR(frequency.high(), expected.high, 1e-8);
  }
}

// A word for each seed and a letter for each of its runs: . right, v right with other bits,
// a or b wrong in that layer, o overflowed, c crashed, ! right but not counted.
v1::Report Book(const std::vector<std::string>& seeds) {
  v1::Report report;
  report.add_sides();
  report.mutable_comparison()->set_steps(1);
  report.mutable_comparison()->set_seeds(static_cast<int>(seeds.size()));
  Ledger ledger(report, std::nullopt);
  for (size_t seed = 0; seed < seeds.size(); ++seed) {
    for (const char run : seeds[seed]) {
      ledger.BeginRun(seed, /*counted=*/run != '!');
      v1::Finding finding;
      finding.set_layer(std::string(1, run));
      finding.set_kind(run == 'c' ? v1::FINDING_KIND_CRASHED : v1::FINDING_KIND_WRONG);
      if (run == 'c') {
        ledger.AddCrashOrHang(finding);
        continue;
      }
      wire::Judgement judgement;
      judgement.add_completed(0);
      judgement.add_audits()->set_outcome(run == 'o' ? v1::AUDIT_OUTCOME_OVERFLOWED
                                                     : v1::AUDIT_OUTCOME_WITHIN_BOUND);
      if (run == 'a' || run == 'b') *judgement.add_findings() = finding;
      if (run == 'v') (*judgement.mutable_variations())[0].set_layer("varies");
      ledger.AddStep(judgement);
    }
  }
  ledger.Close(/*interrupted=*/false);
  return report;
}

auto Summary(const std::vector<std::string>& seeds) {
  const v1::Repeatability side = Book(seeds).sides(0).repeatability();
  return std::tuple(side.stability(), side.frequency().failures(), side.frequency().runs());
}

TEST(Ledger, TellsTheKindsOfSideApart) {
  EXPECT_EQ(Summary({"."}), std::tuple(v1::STABILITY_UNSPECIFIED, 0, 1));
  EXPECT_EQ(Summary({"a"}), std::tuple(v1::STABILITY_UNSPECIFIED, 1, 1));
  EXPECT_EQ(Summary({".", "."}), std::tuple(v1::STABILITY_UNSPECIFIED, 0, 2));
  EXPECT_EQ(Summary({"...", ".."}), std::tuple(v1::STABILITY_BITWISE_STABLE, 0, 5));
  EXPECT_EQ(Summary({".v."}), std::tuple(v1::STABILITY_NONDETERMINISTIC, 0, 3));
  EXPECT_EQ(Summary({"a..."}), std::tuple(v1::STABILITY_FLAKY, 1, 4));
  EXPECT_EQ(Summary({".v.c"}), std::tuple(v1::STABILITY_FLAKY, 1, 4));
  EXPECT_EQ(Summary({".", "a!", "."}), std::tuple(v1::STABILITY_FLAKY, 1, 3));
  EXPECT_EQ(Summary({"aa", "ab"}), std::tuple(v1::STABILITY_ALWAYS_WRONG, 4, 4));
  EXPECT_EQ(Summary({"..", "aa"}), std::tuple(v1::STABILITY_WRONG_FOR_SOME_SEEDS, 2, 4));
}

TEST(Ledger, KeepsEachFindingOnceWithItsOwnRate) {
  const v1::Report report = Book({"..", "aa", "b.", "aa"});
  ASSERT_EQ(report.findings_size(), 2);
  const auto fields = [](const v1::Finding& finding) {
    return std::tuple(finding.kind(), finding.symptom(), finding.seed(),
                      finding.frequency().failures(), finding.frequency().runs());
  };
  EXPECT_EQ(fields(report.findings(0)),
            std::tuple(v1::FINDING_KIND_WRONG, v1::FINDING_KIND_UNSPECIFIED, 1, 4, 8));
  EXPECT_EQ(fields(report.findings(1)),
            std::tuple(v1::FINDING_KIND_FLAKY, v1::FINDING_KIND_WRONG, 2, 1, 8));
  EXPECT_EQ(report.audits_size(), 1);
}

TEST(Ledger, ACrashDoesNotMakeAConstantFaultFlaky) {
  EXPECT_EQ(Book({"aac"}).findings(0).kind(), v1::FINDING_KIND_WRONG);
}

TEST(Ledger, ARunThatOverflowedRulesNothingOut) {
  const v1::Report report = Book({".", "o", "a"});
  EXPECT_EQ(report.sides(0).repeatability().frequency().runs(), 2);
  std::vector<v1::Verdict> verdicts;
  for (const v1::SeedResult& seed : report.seeds()) verdicts.push_back(seed.verdict());
  EXPECT_THAT(verdicts,
              testing::ElementsAre(v1::VERDICT_PASS, v1::VERDICT_INCONCLUSIVE, v1::VERDICT_FAIL));
}

}  // namespace
}  // namespace zooparity
