#include "server/engine/verdict/gate.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/engine/verdict/budgets.h"
#include "server/engine/verdict/known_faults.h"
#include "server/engine/verdict/verdict.h"
#include "server/engine/verdict/wording.h"

namespace zooparity {
namespace {

// A run that judged no step has a gap, so only a report that was stored without them has neither.
bool StatesItsGaps(const v1::Report& report) {
  return !report.gap().empty() ||
         std::ranges::any_of(report.sides(), [](const v1::Side& side) { return side.steps() > 0; });
}

void InferGaps(v1::Report& report) {
  const v1::Comparison& request = report.comparison();
  for (int index = 0; index < report.sides_size(); ++index) {
    const auto is_unchecked = [&](const v1::Audit& audit) {
      return audit.side() == index && !audit.has_no_rule() &&
             (audit.outcome() == v1::AUDIT_OUTCOME_UNCHECKED ||
              audit.outcome() == v1::AUDIT_OUTCOME_OVERFLOWED);
    };
    v1::Side& side = *report.mutable_sides(index);
    side.set_steps(StepsOf(report, index));
    side.set_incomplete(
        report.verdict() != v1::VERDICT_PASS &&
        (side.steps() < request.steps() ||
         side.repeatability().frequency().runs() < request.repeat() * request.seeds() ||
         std::ranges::any_of(report.audits(), is_unchecked)));
    if (side.incomplete() && report.gap().empty())
      report.set_gap(absl::StrCat(side.backend(), " was not audited to its end"));
  }
  if (report.verdict() == v1::VERDICT_INCONCLUSIVE) report.set_gap(report.reason());
}

std::string WhyItFails(const v1::Report& report, const v1::Finding& finding) {
  // The report's reason is its first finding, which may be one that is tolerated.
  const std::string what = &finding == &report.findings(0)
                               ? report.reason()
                               : DescribePlace(finding, report.sides(finding.side()).backend());
  const std::string why = WhyNotTolerated(report, finding);
  return why.empty() ? what : absl::StrCat(what, "; ", why);
}

// Empty if everything that the request asked for was checked.
std::string WhatIsUnchecked(const v1::Report& report) {
  if (!report.gap().empty()) return report.gap();
  for (const v1::HostResult& host : report.hosts()) {
    if (report.comparison().each_host() && host.verdict() == v1::VERDICT_INCONCLUSIVE)
      return absl::StrCat("on ", host.host(), ": ", host.reason());
  }
  return std::string(CheckBudgetsWereMeasured(report).message());
}

std::pair<v1::Gate, std::string> Weigh(const v1::Report& report) {
  const auto& findings = report.findings();
  if (const auto fault = std::ranges::find_if_not(findings, IsTolerated); fault != findings.end())
    return {v1::GATE_FAILED, WhyItFails(report, *fault)};
  if (findings.empty() && report.verdict() != v1::VERDICT_PASS)
    return {v1::GATE_NO_VERDICT, report.reason()};

  const std::string tolerated =
      absl::StrCat("each finding is a known fault",
                   report.comparison().baseline_findings().empty() ? "" : " or in the baseline");
  if (const std::string gap = WhatIsUnchecked(report); !gap.empty()) {
    return {v1::GATE_NO_VERDICT,
            findings.empty() ? gap
                             : absl::StrCat(tolerated, ", but not everything was checked: ", gap)};
  }
  if (!report.overspends().empty()) {
    return {v1::GATE_OVER_BUDGET,
            absl::StrCat(report.overspends(0).side(), " is further from side 0 than the budget '",
                         report.overspends(0).budget(), "' allows")};
  }
  if (findings.empty()) return {v1::GATE_PASSED, report.reason()};
  return {v1::GATE_TOLERATED, tolerated};
}

}  // namespace

void ApplyGate(v1::Report& report) {
  if (!StatesItsGaps(report)) InferGaps(report);
  MarkTolerated(report);
  SettleBudgets(report);
  const auto [gate, reason] = Weigh(report);
  report.set_gate(gate);
  report.set_gate_reason(Printable(reason));
  AddWording(report);
}

void CompleteStoredReport(v1::Report& report) {
  if (report.gate() == v1::GATE_UNSPECIFIED) ApplyGate(report);
  if (!report.has_headline()) AddWording(report);
}

}  // namespace zooparity
