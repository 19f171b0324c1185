#include "clients/cli/gate/case_result.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "clients/cli/exit.h"
#include "clients/cli/gate/baseline.h"
#include "proto/clock.h"
#include "proto/names.h"
#include "server/comparison/request.h"
#include "server/comparison/verdict.h"
#include "server/pages/repeat_command.h"

namespace zooparity::cli {
namespace {

v1::Report Abridged(const v1::Report& whole) {
  v1::Report report = whole;
  report.clear_findings();
  report.clear_divergences();
  report.clear_audits();
  report.clear_predictions();
  report.clear_outputs();
  report.clear_explanation();
  report.mutable_timings()->clear_stages();
  for (v1::Side& side : *report.mutable_sides()) side.clear_layer_times();
  return report;
}

v1::SideFigures FiguresOf(const v1::Report& report, int index) {
  const v1::Comparison& request = report.comparison();
  const v1::Side& side = report.sides(index);
  const int runs = request.until_fail() ? 1 : request.repeat() * request.seeds();
  const auto is_unchecked = [&](const v1::Audit& audit) {
    return audit.side() == index && !audit.has_no_rule() &&
           (audit.outcome() == v1::AUDIT_OUTCOME_UNCHECKED ||
            audit.outcome() == v1::AUDIT_OUTCOME_OVERFLOWED);
  };
  v1::SideFigures figures;
  figures.set_incomplete(report.verdict() != v1::VERDICT_PASS &&
                         (StepsOf(report, index) < request.steps() ||
                          side.repeatability().frequency().runs() < runs ||
                          std::ranges::any_of(report.audits(), is_unchecked)));

  std::vector<double> gradients;
  for (const v1::Divergence& divergence : report.divergences()) {
    if (divergence.side() == index && divergence.step() == 0 &&
        divergence.phase() == v1::PHASE_BACKWARD_WEIGHTS && !divergence.noise())
      gradients.push_back(std::isnan(divergence.relative_l2()) ? INFINITY
                                                               : divergence.relative_l2());
  }
  if (!gradients.empty()) {
    const auto middle = gradients.begin() + std::ssize(gradients) / 2;
    std::ranges::nth_element(gradients, middle);
    figures.set_gradients_relative_l2(*middle);
  }
  return figures;
}

// A finding that comes back in later steps is listed once.
void AddFindings(const v1::Report& report, v1::CaseResult& result) {
  std::set<std::pair<int, FindingIdentity>> listed;
  for (const v1::Finding& finding : report.findings()) {
    v1::SortedFinding sorted;
    sorted.set_side(report.sides(finding.side()).backend());
    *sorted.mutable_finding() = finding;
    sorted.mutable_finding()->clear_maps();
    if (listed.emplace(finding.side(), IdentityOf(sorted)).second)
      *result.add_findings() = std::move(sorted);
  }
}

// oneDNN's names for them are "ref:any", "gemm:ref" and the like.
bool IsReferenceKernel(const std::string& implementation) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(implementation, absl::ByAnyChar(":+_ "));
  return std::ranges::count(words, "ref") > 0;
}

void AddReferenceKernels(const v1::Report& report, v1::CaseResult& result) {
  std::set<std::tuple<std::string, std::string, v1::Phase>> listed;
  for (const v1::Audit& audit : report.audits()) {
    const std::string& side = report.sides(audit.side()).backend();
    if (!IsReferenceKernel(audit.implementation()) ||
        !listed.emplace(side, audit.layer(), audit.phase()).second)
      continue;
    v1::ReferenceKernel& kernel = *result.add_reference_kernels();
    kernel.set_side(side);
    kernel.set_layer(audit.layer());
    kernel.set_phase(audit.phase());
    kernel.set_implementation(audit.implementation());
  }
}

void AddOverspend(const v1::Report& report, int index, const std::string& budget, double allowed,
                  v1::CaseResult& result) {
  const v1::Side& side = report.sides(index);
  v1::Overspend worst;
  worst.set_relative_l2(allowed);
  const auto consider = [&](double relative_l2, int step, const std::string& layer,
                            const std::string& tensor) {
    if (relative_l2 <= worst.relative_l2() || std::isnan(worst.relative_l2())) return;
    worst.set_budget(budget);
    worst.set_relative_l2(relative_l2);
    worst.set_step(step);
    worst.set_layer(layer);
    worst.set_tensor(tensor);
  };
  for (int step = 0; budget == kLogitsBudget && step < side.logits_relative_l2_size(); ++step)
    consider(side.logits_relative_l2(step), step, "", "");
  for (const v1::Divergence& divergence : report.divergences()) {
    if (divergence.side() == index && !divergence.noise() && Name(divergence.phase()) == budget)
      consider(divergence.relative_l2(), divergence.step(), divergence.layer(),
               divergence.tensor());
  }
  if (worst.budget().empty()) return;
  worst.set_allowed(allowed);
  worst.set_side(side.backend());
  *result.add_overspends() = std::move(worst);
}

// A side that dies ends the run for all. A tensor that is not finite, or corrupted, only keeps the
// rest of its own side from being audited.
bool CutsShort(int side, const v1::Finding& finding) {
  const v1::FindingKind kind =
      finding.symptom() == v1::FINDING_KIND_UNSPECIFIED ? finding.kind() : finding.symptom();
  if (kind == v1::FINDING_KIND_CRASHED || kind == v1::FINDING_KIND_HUNG) return true;
  return (finding.side() == side &&
          (kind == v1::FINDING_KIND_NON_FINITE || kind == v1::FINDING_KIND_CORRUPTED)) ||
         std::ranges::any_of(finding.consequences(), std::bind_front(CutsShort, side));
}

bool HasUnexplainedGap(const v1::Report& report, const v1::CaseResult& result) {
  for (int side = 0; side < result.sides_size(); ++side) {
    if (result.sides(side).incomplete() &&
        std::ranges::none_of(report.findings(), std::bind_front(CutsShort, side)))
      return true;
  }
  return false;
}

std::pair<v1::Outcome, std::string> Decide(const v1::Report& report, const v1::CaseResult& result,
                                           bool fail_on_new) {
  for (const v1::SortedFinding& sorted : result.findings()) {
    const v1::Finding& finding = sorted.finding();
    if (finding.has_known_as() || sorted.novelty() == v1::NOVELTY_FIXED ||
        (fail_on_new && sorted.novelty() == v1::NOVELTY_EXISTING))
      continue;
    // The report's reason is its first finding, which may be one that is tolerated.
    return {v1::OUTCOME_FAIL, &sorted == &result.findings(0) ? report.reason() : Describe(sorted)};
  }
  const bool incomplete = std::ranges::any_of(result.sides(), &v1::SideFigures::incomplete);
  if (report.verdict() != v1::VERDICT_PASS && report.verdict() != v1::VERDICT_FAIL)
    return {v1::OUTCOME_NO_VERDICT, report.reason()};
  // The report's own verdict is that of a host that failed.
  for (const v1::HostResult& host : report.hosts()) {
    if (report.comparison().each_host() && host.verdict() == v1::VERDICT_INCONCLUSIVE)
      return {v1::OUTCOME_NO_VERDICT, absl::StrCat("on ", host.host(), ": ", host.reason())};
  }
  if (HasUnexplainedGap(report, result))
    return {v1::OUTCOME_NO_VERDICT,
            "its findings are tolerated, but something else kept it from being audited to its end"};
  if (!result.overspends().empty()) {
    return {v1::OUTCOME_OVER_BUDGET,
            absl::StrCat(result.overspends(0).side(), " is further from side 0 than the budget '",
                         result.overspends(0).budget(), "' allows")};
  }
  if (report.findings().empty()) return {v1::OUTCOME_PASS, report.reason()};
  return {v1::OUTCOME_TOLERATED,
          absl::StrCat("each finding is a known fault", fail_on_new ? " or in the baseline" : "",
                       incomplete ? ", and what follows it could not be audited" : "")};
}

}  // namespace

v1::CaseResult Gate::Judge(const v1::Comparison& asked,
                           const absl::StatusOr<v1::Report>& report) const {
  const v1::Comparison& request = report.ok() ? report->comparison() : asked;
  v1::CaseResult result;
  result.set_name(
      !request.case_name().empty()
          ? request.case_name()
          : Printable(ModelName(request.model().empty() ? request.recording() : request.model())));
  result.set_seed(request.seed());
  if (!report.ok()) {
    result.set_outcome(ExitOf(report.status()) == Exit::kBadInput ? v1::OUTCOME_REFUSED
                                                                  : v1::OUTCOME_NO_VERDICT);
    result.set_reason(Printable(report.status().message()));
    return result;
  }

  *result.mutable_report() = Abridged(*report);
  if (!IsOneOperation(request)) result.set_command(RepeatCommand(request, server));
  for (int side = 0; side < report->sides_size(); ++side) {
    *result.add_sides() = FiguresOf(*report, side);
    for (const auto& [budget, allowed] :
         std::map(request.budgets().begin(), request.budgets().end()))
      AddOverspend(*report, side, budget, allowed, result);
  }
  AddFindings(*report, result);
  AddReferenceKernels(*report, result);
  if (baseline) SortAgainst(*baseline, result);
  const auto [outcome, reason] = Decide(*report, result, fail_on_new);
  result.set_outcome(outcome);
  result.set_reason(Printable(reason));
  return result;
}

v1::SuiteReport BeginSuiteReport(const std::string& suite) {
  v1::SuiteReport report;
  report.set_format_version(kSuiteFormatVersion);
  report.set_zooparity_version(ProjectVersion());
  report.set_suite(suite);
  *report.mutable_timings()->mutable_started() = Now();
  return report;
}

void Conclude(v1::SuiteReport& report) {
  report.set_outcome(
      std::ranges::max_element(report.cases(), {}, &v1::CaseResult::outcome)->outcome());
}

std::string WordFor(v1::Outcome outcome) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripPrefix(Outcome_Name(outcome), "OUTCOME_")), {{"_", " "}});
}

}  // namespace zooparity::cli
