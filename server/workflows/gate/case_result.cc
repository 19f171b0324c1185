#include "server/workflows/gate/case_result.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_split.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "server/engine/plan/traces.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/known_faults.h"
#include "server/reports/common/cases.h"
#include "server/reports/common/repeat_command.h"
#include "server/workflows/gate/baseline.h"
#include "server/workflows/runner.h"

namespace zooparity {
namespace {

v1::Report Abridged(const v1::Report& whole) {
  v1::Report report = whole;
  report.clear_findings();
  report.mutable_comparison()->clear_baseline_findings();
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
  v1::SideFigures figures;
  figures.set_incomplete(report.sides(index).incomplete());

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

// A finding that comes back in later steps is listed once, with its largest error. One that is not
// tolerated takes the place of one that is.
void AddFindings(const v1::Report& report, v1::CaseResult& result) {
  std::map<std::pair<int, FindingIdentity>, v1::Finding*> listed;
  for (const v1::Finding& finding : report.findings()) {
    v1::SortedFinding sorted;
    sorted.set_side(report.sides(finding.side()).backend());
    *sorted.mutable_finding() = finding;
    sorted.mutable_finding()->clear_maps();
    v1::Finding*& first = listed[{finding.side(), IdentityOf(sorted)}];
    if (first == nullptr) first = (*result.add_findings() = sorted).mutable_finding();
    if (IsTolerated(*first) && !IsTolerated(finding)) *first = sorted.finding();
    first->set_relative_error(std::max(first->relative_error(), finding.relative_error()));
    first->set_ratio(std::max(first->ratio(), finding.ratio()));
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

v1::Outcome OutcomeOf(v1::Gate gate) {
  switch (gate) {
    case v1::GATE_PASSED:
      return v1::OUTCOME_PASS;
    case v1::GATE_TOLERATED:
      return v1::OUTCOME_TOLERATED;
    case v1::GATE_OVER_BUDGET:
      return v1::OUTCOME_OVER_BUDGET;
    case v1::GATE_FAILED:
      return v1::OUTCOME_FAIL;
    default:
      return v1::OUTCOME_NO_VERDICT;
  }
}

std::string CaseNameOf(const v1::Comparison& request) {
  if (!request.case_name().empty()) return request.case_name();
  return Printable(ModelName(request.model().empty() ? request.recording() : request.model()));
}

// Empty if its trace cannot be read here.
std::string RecordedModelOf(const v1::Comparison& request) {
  const std::vector<std::string> paths = TracePaths(request);
  absl::StatusOr<File> file = paths.empty() ? absl::NotFoundError("") : File::Open(paths.front());
  if (!file.ok()) return "";
  const auto trace = Trace::Open(*std::move(file));
  return trace.ok() ? ModelOf(**trace) : "";
}

}  // namespace

void Gate::AddBaseline(v1::Comparison& request) const {
  if (!baseline || !fail_on_new) return;
  v1::Comparison named = WithDefaults(request);
  if (named.model().empty() && named.case_name().empty()) named.set_model(RecordedModelOf(request));
  v1::CaseResult like;
  like.set_name(CaseNameOf(named));
  like.set_seed(request.seed());
  if (const v1::CaseResult* const earlier = FindCase(*baseline, like))
    *request.mutable_baseline_findings() = FaultsOf(*earlier);
}

v1::CaseResult Gate::Judge(const v1::Comparison& asked,
                           const absl::StatusOr<v1::Report>& report) const {
  const v1::Comparison& request = report.ok() ? report->comparison() : asked;
  v1::CaseResult result;
  result.set_name(CaseNameOf(request));
  result.set_seed(request.seed());
  if (!report.ok()) {
    result.set_outcome(IsRefusal(report.status()) ? v1::OUTCOME_REFUSED : v1::OUTCOME_NO_VERDICT);
    result.set_reason(Printable(report.status().message()));
    return result;
  }

  result.set_run_id(report->run_id());
  *result.mutable_report() = Abridged(*report);
  if (!IsOneOperation(request)) result.set_command(RepeatCommand(request, server));
  for (int side = 0; side < report->sides_size(); ++side)
    *result.add_sides() = FiguresOf(*report, side);
  *result.mutable_overspends() = report->overspends();
  AddFindings(*report, result);
  AddReferenceKernels(*report, result);
  if (baseline) SortAgainst(*baseline, result);
  result.set_outcome(OutcomeOf(report->gate()));
  result.set_reason(Printable(report->gate_reason()));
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

v1::SuiteReport SuiteOfOne(const v1::CaseResult& result) {
  const v1::Comparison& request = result.report().comparison();
  v1::SuiteReport suite = BeginSuiteReport(request.suite().empty() ? "compare" : request.suite());
  *suite.add_cases() = result;
  *suite.mutable_labels() = request.labels();
  if (result.has_report()) *suite.mutable_timings() = result.report().timings();
  Conclude(suite);
  return suite;
}

}  // namespace zooparity
