#include "server/engine/verdict/gate.h"

#include <gmock/gmock.h>

#include <cmath>

#include "server/reports/text/suite_text.h"
#include "server/workflows/gate/case_result.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::HasSubstr;

v1::CaseResult Judged(v1::Report report, const Gate& gate = {}) {
  gate.AddBaseline(*report.mutable_comparison());
  ApplyGate(report);
  return gate.Judge({}, report);
}

Gate Against(const v1::Report& earlier) {
  Gate gate{.baseline = v1::SuiteReport(), .fail_on_new = true};
  *gate.baseline->add_cases() = Judged(earlier);
  return gate;
}

TEST(Gate, AFindingIsFixedOnlyIfTheSameSeedRanToItsEnd) {
  const Gate gate = Against(Faulty(v1::FINDING_KIND_WRONG));
  EXPECT_EQ(Judged(Healthy(), gate).findings(0).novelty(), v1::NOVELTY_FIXED);

  v1::Report other_seed = Healthy();
  other_seed.mutable_comparison()->set_seed(2);
  EXPECT_TRUE(Judged(other_seed, gate).findings().empty());
  v1::Report cut_short = Healthy();
  cut_short.set_verdict(v1::VERDICT_INCONCLUSIVE);
  cut_short.mutable_audits()->RemoveLast();
  EXPECT_TRUE(Judged(cut_short, gate).findings().empty());
}

TEST(Gate, AKnownFaultDoesNotCoverForASideThatWasLost) {
  for (const v1::FindingKind kind :
       {v1::FINDING_KIND_WRONG, v1::FINDING_KIND_OVERRUN, v1::FINDING_KIND_CRASHED}) {
    v1::Report report = Faulty(kind, /*known=*/true);
    EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_TOLERATED);
    report.mutable_audits()->RemoveLast();
    EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_NO_VERDICT);
  }
}

TEST(Gate, AKnownNanDoesNotCoverWhatItLeavesUnchecked) {
  for (const int side : {0, 1}) {
    v1::Report report = Faulty(v1::FINDING_KIND_NON_FINITE, /*known=*/true);
    report.mutable_audits(side)->set_outcome(v1::AUDIT_OUTCOME_UNCHECKED);
    EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_NO_VERDICT);
  }
}

TEST(Gate, ABaselineWithoutRelativeErrorsIsOutgrownByItsRatio) {
  v1::Report report = Faulty(v1::FINDING_KIND_WRONG);
  report.mutable_findings(0)->set_ratio(400);
  const Gate gate = Against(report);
  report.mutable_findings(0)->set_relative_error(0.001);
  for (const auto& [ratio, outcome] : {std::pair(3999.0, v1::OUTCOME_TOLERATED),
                                       {4000.0, v1::OUTCOME_FAIL},
                                       {NAN, v1::OUTCOME_FAIL}}) {
    report.mutable_findings(0)->set_ratio(ratio);
    EXPECT_EQ(Judged(report, gate).outcome(), outcome);
  }
}

TEST(Gate, AKnownOverrunDoesNotHideAWrongResultOfItsOperation) {
  v1::Report report = Faulty(v1::FINDING_KIND_OVERRUN, /*known=*/true);
  report.mutable_comparison()->mutable_known_faults(0)->set_kind("overrun");
  const Gate gate = Against(report);
  report.mutable_findings(0)->add_consequences()->set_kind(v1::FINDING_KIND_WRONG);
  const v1::CaseResult result = Judged(report, gate);
  EXPECT_EQ(result.outcome(), v1::OUTCOME_FAIL);
  EXPECT_EQ(result.findings(0).novelty(), v1::NOVELTY_NEW);
  EXPECT_THAT(result.reason(), HasSubstr("comes with a fault that is not tolerated: wrong"));
}

TEST(Gate, ABudgetWithNothingToMeasureIsNoPass) {
  v1::Report report = Healthy();
  (*report.mutable_comparison()->mutable_budgets())["logits"] = 1;
  EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_NO_VERDICT);
  report.mutable_sides(1)->add_logits_relative_l2(0);
  EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_PASS);
}

TEST(Gate, NotesAKernelThatBecameAReferenceOne) {
  v1::Report slow = Healthy();
  slow.mutable_audits(0)->set_implementation("ref:any");
  const v1::CaseResult result = Judged(slow, Against(Healthy()));
  EXPECT_EQ(result.outcome(), v1::OUTCOME_PASS);
  EXPECT_THAT(DescribeCase(result, /*with_details=*/false),
              HasSubstr("conv, forward, on onednn fell back on a reference kernel (ref:any)"));
  EXPECT_EQ(DescribeCase(Judged(slow, Against(slow)), /*with_details=*/false), "");
}

TEST(Gate, NanOverspendsAnyBudget) {
  v1::Report report = Healthy();
  report.mutable_sides(1)->add_logits_relative_l2(NAN);
  report.mutable_sides(1)->add_logits_relative_l2(0);
  (*report.mutable_comparison()->mutable_budgets())["logits"] = 1e9;
  EXPECT_EQ(Judged(report).outcome(), v1::OUTCOME_OVER_BUDGET);
}

}  // namespace

}  // namespace zooparity
