#include <gmock/gmock.h>

#include "server/engine/verdict/gate.h"
#include "server/reports/ci/junit.h"
#include "server/reports/ci/markdown.h"
#include "server/reports/text/run/summary.h"
#include "server/workflows/gate/case_result.h"
#include "tests/workflows/fakes.h"

namespace zooparity {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// The same finding in three steps, with an error that grows.
v1::Report Recurring() {
  v1::Report report = Faulty(v1::FINDING_KIND_WRONG);
  v1::Finding first = report.findings(0);
  first.set_phase(v1::PHASE_FORWARD);
  first.set_tensor("output");
  first.set_detail("it is twice as large; [0] is 2");
  report.clear_findings();
  for (int step = 0; step < 3; ++step) {
    (*report.add_findings() = first).set_step(step);
    report.mutable_findings(step)->set_relative_error(0.1 * (step + 1));
  }
  return report;
}

std::vector<int> WordedSteps(const v1::Report& report) {
  std::vector<int> steps;
  for (const v1::Finding& finding : report.findings()) {
    if (finding.has_wording()) steps.push_back(finding.step());
  }
  return steps;
}

TEST(Wording, FoldsLaterStepsIntoTheFirst) {
  v1::Report report = Recurring();
  ApplyGate(report);
  EXPECT_THAT(WordedSteps(report), ElementsAre(0));
  const v1::FindingWording& wording = report.findings(0).wording();
  EXPECT_EQ(wording.title(), "wrong: side 1 (cudnn), step 0, conv, forward output");
  EXPECT_THAT(wording.evidence(), ElementsAre("it is twice as large", "[0] is 2"));
  EXPECT_EQ(wording.facts().rbegin()->text(), "also in step 1, 2");

  const std::string once = report.DebugString();
  ApplyGate(report);
  EXPECT_EQ(report.DebugString(), once);
}

TEST(Wording, FoldsNoFindingIntoOneOfAnotherKindOrOneThatIsTolerated) {
  v1::Report other_kind = Recurring();
  other_kind.mutable_findings(1)->set_kind(v1::FINDING_KIND_NON_FINITE);
  ApplyGate(other_kind);
  EXPECT_THAT(WordedSteps(other_kind), ElementsAre(0, 1));

  v1::Report outgrown = Recurring();
  outgrown.mutable_comparison()->add_known_faults()->set_largest_error(0.25);
  ApplyGate(outgrown);
  EXPECT_THAT(WordedSteps(outgrown), ElementsAre(0, 2));
  EXPECT_TRUE(Gate().Judge({}, outgrown).findings(0).finding().has_wording());
}

TEST(Wording, TheTextJUnitAndMarkdownShowIt) {
  v1::Report report = Recurring();
  ApplyGate(report);
  v1::FindingWording& wording = *report.mutable_findings(0)->mutable_wording();
  wording.set_title("THE TITLE");
  wording.set_evidence(0, "THE EVIDENCE");
  const v1::SuiteReport suite = SuiteOfOne(Gate().Judge({}, report));
  for (const std::string& text :
       {Summarize(report, ""), JUnitOf(suite), MarkdownOf(suite, nullptr)}) {
    for (const char* line : {"THE TITLE\n", "THE EVIDENCE\n", "recurrence: also in step 1, 2\n"})
      EXPECT_THAT(text, HasSubstr(line));
  }
}

TEST(Headline, SaysToleratedOnlyIfTheGateLetsTheRunThrough) {
  v1::Report tolerated = Faulty(v1::FINDING_KIND_WRONG, /*known=*/true), cut_short = tolerated;
  ApplyGate(tolerated);
  EXPECT_THAT(Summarize(tolerated, ""), StartsWith("TOLERATED: "));
  EXPECT_THAT(tolerated.headline().caveats(),
              ElementsAre("It passes the gate: each finding is a known fault."));

  cut_short.set_gap("cudnn was lost");
  ApplyGate(cut_short);
  EXPECT_EQ(cut_short.headline().word(), "fail");
  EXPECT_THAT(cut_short.headline().caveats(), ElementsAre(HasSubstr("\"no verdict\"")));
}

TEST(Headline, NamesAGapOnce) {
  v1::Report failed = Faulty(v1::FINDING_KIND_WRONG), passed = Healthy();
  for (v1::Report* report : {&failed, &passed}) {
    report->set_gap("cudnn was lost");
    ApplyGate(*report);
  }
  EXPECT_THAT(failed.headline().caveats(), ElementsAre("Not checked: cudnn was lost."));
  EXPECT_THAT(Summarize(passed, ""), StartsWith("NO VERDICT: cudnn was lost\n"));
  EXPECT_THAT(passed.headline().caveats(), IsEmpty());
}

TEST(Headline, AStoredReportGetsItsWordingAndKeepsItsGate) {
  v1::Report stored = Recurring();
  stored.set_gate(v1::GATE_TOLERATED);
  CompleteStoredReport(stored);
  EXPECT_EQ(stored.headline().word(), "tolerated");
  EXPECT_THAT(WordedSteps(stored), ElementsAre(0));
}

}  // namespace
}  // namespace zooparity
