#include <gmock/gmock.h>

#include <cmath>

#include "clients/cli/gate/case_result.h"
#include "clients/cli/gate/suite_text.h"

namespace zooparity::cli {
namespace {

using testing::HasSubstr;

// Of two sides that each ran one step of one layer.
v1::Report Healthy() {
  v1::Report report;
  report.set_verdict(v1::VERDICT_PASS);
  report.mutable_comparison()->set_model("net.onnx");
  report.mutable_comparison()->set_steps(1);
  report.mutable_comparison()->set_repeat(1);
  report.mutable_comparison()->set_seeds(1);
  for (const char* backend : {"onednn", "cudnn"}) {
    v1::Audit& audit = *report.add_audits();
    audit.set_side(report.sides_size());
    audit.set_layer("conv");
    audit.set_phase(v1::PHASE_FORWARD);
    audit.set_implementation("jit:avx2");
    v1::Side& side = *report.add_sides();
    side.set_backend(backend);
    side.add_losses(1);
    side.mutable_repeatability()->mutable_frequency()->set_runs(1);
  }
  return report;
}

v1::Report Faulty(v1::FindingKind kind, bool known = false) {
  v1::Report report = Healthy();
  report.set_verdict(v1::VERDICT_FAIL);
  v1::Finding& finding = *report.add_findings();
  finding.set_kind(kind);
  finding.set_side(1);
  finding.set_layer("conv");
  if (known) finding.mutable_known_as()->set_name("old");
  return report;
}

Gate Against(const v1::Report& earlier) {
  Gate gate{.baseline = v1::SuiteReport()};
  *gate.baseline->add_cases() = Gate().Judge({}, earlier);
  return gate;
}

TEST(Gate, AFindingIsFixedOnlyIfTheSameSeedRanToItsEnd) {
  const Gate gate = Against(Faulty(v1::FINDING_KIND_WRONG));
  EXPECT_EQ(gate.Judge({}, Healthy()).findings(0).novelty(), v1::NOVELTY_FIXED);

  v1::Report other_seed = Healthy();
  other_seed.mutable_comparison()->set_seed(2);
  EXPECT_TRUE(gate.Judge({}, other_seed).findings().empty());
  v1::Report cut_short = Healthy();
  cut_short.set_verdict(v1::VERDICT_INCONCLUSIVE);
  cut_short.mutable_audits()->RemoveLast();
  EXPECT_TRUE(gate.Judge({}, cut_short).findings().empty());
}

TEST(Gate, AKnownFaultDoesNotCoverForASideThatWasLost) {
  for (const auto& [kind, outcome] : {std::pair(v1::FINDING_KIND_WRONG, v1::OUTCOME_NO_VERDICT),
                                      {v1::FINDING_KIND_OVERRUN, v1::OUTCOME_NO_VERDICT},
                                      {v1::FINDING_KIND_CRASHED, v1::OUTCOME_TOLERATED}}) {
    v1::Report report = Faulty(kind, /*known=*/true);
    report.mutable_audits()->RemoveLast();
    EXPECT_EQ(Gate().Judge({}, report).outcome(), outcome);
  }
}

TEST(Gate, AKnownNanCoversOnlyItsOwnSide) {
  for (const auto& [side, outcome] :
       {std::pair(0, v1::OUTCOME_NO_VERDICT), {1, v1::OUTCOME_TOLERATED}}) {
    v1::Report report = Faulty(v1::FINDING_KIND_NON_FINITE, /*known=*/true);
    report.mutable_audits(side)->set_outcome(v1::AUDIT_OUTCOME_UNCHECKED);
    EXPECT_EQ(Gate().Judge({}, report).outcome(), outcome);
  }
}

TEST(Gate, NotesAKernelThatBecameAReferenceOne) {
  v1::Report slow = Healthy();
  slow.mutable_audits(0)->set_implementation("ref:any");
  const v1::CaseResult result = Against(Healthy()).Judge({}, slow);
  EXPECT_EQ(result.outcome(), v1::OUTCOME_PASS);
  EXPECT_THAT(DescribeCase(result, /*with_details=*/false),
              HasSubstr("conv, forward, on onednn fell back on a reference kernel (ref:any)"));
  EXPECT_EQ(DescribeCase(Against(slow).Judge({}, slow), /*with_details=*/false), "");
}

TEST(Gate, NanOverspendsAnyBudget) {
  v1::Report report = Healthy();
  report.mutable_sides(1)->add_logits_relative_l2(NAN);
  report.mutable_sides(1)->add_logits_relative_l2(0);
  (*report.mutable_comparison()->mutable_budgets())["logits"] = 1e9;
  EXPECT_EQ(Gate().Judge({}, report).outcome(), v1::OUTCOME_OVER_BUDGET);
}

}  // namespace

}  // namespace zooparity::cli
