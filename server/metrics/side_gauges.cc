#include "server/metrics/side_gauges.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity {
namespace {

constexpr Metric kRelativeL2 = {
    "zooparity_layer_divergence_relative_l2",
    "Relative L2 distance of a tensor from the baseline's, in the run's last step."};
constexpr Metric kMaxAbs = {
    "zooparity_layer_divergence_max_absolute",
    "Largest difference of a tensor's elements from the baseline's, in the run's last step."};
constexpr Metric kAuditRatio = {"zooparity_layer_audit_ratio",
                                "A result's error as a share of its rounding bound, in the run's "
                                "last step. Above 1 is a fault."};
constexpr Metric kLoss = {"zooparity_loss", "A side's loss in the run's last step."};
constexpr Metric kPassed = {
    "zooparity_side_passed",
    "1 if all of a side's results in its latest run were audited and right, and it kept to its "
    "budgets, else 0."};
constexpr Metric kNoVerdict = {
    "zooparity_side_no_verdict",
    "1 if a side's latest run neither found it at fault nor checked all of it, else 0."};
constexpr Metric kOverBudget = {"zooparity_side_over_budget",
                                "1 if a side's latest run overspent a budget, else 0."};
constexpr Metric kLatestRun = {"zooparity_side_latest_run_info",
                               "A side's latest run, however it ended."};
constexpr Metric kCompleted = {"zooparity_side_completed_timestamp_seconds",
                               "When a side's latest run ended."};
constexpr Metric kWorstRatio = {"zooparity_side_worst_audit_ratio",
                                "The largest share of a rounding bound in any step of the run."};
constexpr Metric kCoverage = {
    "zooparity_side_audited_arithmetic_ratio",
    "The share of a side's arithmetic that was audited, in the run's first step."};
constexpr Metric kLogits = {
    "zooparity_side_logits_relative_l2",
    "Relative L2 distance of the model's output from the baseline's, in the run's first step."};
constexpr Metric kStepSeconds = {"zooparity_side_step_seconds",
                                 "The least time that a side's operations took for a step."};
constexpr Metric kFindings = {"zooparity_side_findings",
                              "A side's findings in the run, by whether the suite accepts them."};
constexpr Metric kFlaky = {
    "zooparity_side_flaky",
    "1 if a finding that is not accepted came and went between repeats, else 0."};
constexpr Metric kSideInfo = {"zooparity_side_info",
                              "The run that a side's findings and figures are from."};
constexpr Metric kFindingInfo = {"zooparity_finding_info", "A side's first findings in the run."};

constexpr size_t kMostFindings = 10;

// The second of two equal sides is "onednn#2", since series must differ in their labels.
std::string SideLabel(const std::vector<std::string>& sides, int side) {
  const auto before = std::count(sides.begin(), sides.begin() + side, sides[side]);
  return before == 0 ? sides[side] : absl::StrCat(sides[side], "#", before + 1);
}

std::string ValueOr(const google::protobuf::Map<std::string, std::string>& map, const char* key) {
  return map.contains(key) ? map.at(key) : "";
}

Labels With(Labels labels, const Labels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

std::string PageOf(const v1::Run& run, const std::string& public_url) {
  return public_url.empty() ? "" : absl::StrCat(public_url, "/runs/", run.run_id());
}

std::string HistoryOf(const v1::Run& run, const std::string& public_url) {
  return public_url.empty() || !run.tracked() ? "" : PageOf(run, public_url) + "/history";
}

Labels InfoOf(const v1::Run& run, const std::string& public_url) {
  return {{"run_id", run.run_id()},
          {"verdict", OutcomeName(run)},
          {"gate", Name(run.gate())},
          {"commit", ValueOr(run.comparison().labels(), "commit")},
          {"report_url", PageOf(run, public_url)},
          {"history_url", HistoryOf(run, public_url)}};
}

Standing StandingOf(const v1::Run& run, const Labels& labels, Standing::Status status) {
  const auto label = [&](std::string_view name) {
    return std::ranges::find(labels, name, &Labels::value_type::first)->second;
  };
  return {.status = status,
          .run_id = run.run_id(),
          .ended = run.ended(),
          .suite = label("suite"),
          .case_name = label("case"),
          .model = label("model"),
          .side = label("side")};
}

Standing::Status StatusOf(v1::Gate gate) {
  using enum Standing::Status;
  return gate == v1::GATE_PASSED        ? kPass
         : gate == v1::GATE_TOLERATED   ? kTolerated
         : gate == v1::GATE_OVER_BUDGET ? kOverBudget
         : gate == v1::GATE_FAILED      ? kDiffers
                                        : kNoVerdict;
}

// `gauges` has its labels, and says whether it is conclusive.
void GaugeStatus(const v1::Run& run, const std::string& public_url, bool passed, bool over_budget,
                 SideGauges& gauges) {
  using google::protobuf::util::TimeUtil;
  const Labels& labels = gauges.labels;
  gauges.status.Add(kPassed, labels, passed ? 1 : 0);
  gauges.status.Add(kNoVerdict, labels, gauges.conclusive ? 0 : 1);
  gauges.status.Add(kOverBudget, labels, over_budget ? 1 : 0);
  gauges.status.Add(kLatestRun, With(labels, InfoOf(run, public_url)), 1);
  gauges.status.Add(kCompleted, labels,
                    static_cast<double>(TimeUtil::TimestampToMilliseconds(run.ended())) / 1000);
}

class Gauger {
 public:
  Gauger(const v1::Run& run, const v1::Report& report, int side, Labels labels,
         const std::string& public_url)
      : run_(run),
        report_(report),
        index_(side),
        side_(report.sides(side)),
        steps_(side_.steps()),
        public_url_(public_url),
        report_url_(PageOf(run, public_url)),
        gauges_{.labels = std::move(labels)} {
    for (const v1::Finding& finding : report.findings()) {
      if (Involves(finding, side)) findings_.push_back(&finding);
    }
    unaccepted_ =
        std::ranges::stable_partition(findings_, std::not_fn(&v1::Finding::has_known_as)).begin() -
        findings_.begin();
  }

  SideGauges Gauge() && {
    GaugeLayers();
    GaugeSide();
    GaugeFindings();
    return std::move(gauges_);
  }

 private:
  std::span<const v1::Finding* const> Unaccepted() const {
    return std::span(findings_).first(unaccepted_);
  }
  // A crash keeps its kind however rare it is.
  bool IsFlaky() const {
    return std::ranges::any_of(Unaccepted(), [&](const v1::Finding* finding) {
      return finding->kind() == v1::FINDING_KIND_FLAKY ||
             (report_.comparison().seeds() == 1 &&
              finding->frequency().failures() < finding->frequency().runs());
    });
  }
  void Set(const Metric& metric, double value, const Labels& more = {}) {
    gauges_.summary.Add(metric, With(gauges_.labels, more), value);
  }

  void GaugeLayers() {
    std::map<std::string, size_t> positions;
    const auto labels_of = [&](const auto& entry) {
      const size_t position = positions.try_emplace(entry.layer(), positions.size()).first->second;
      return With(gauges_.labels, {{"layer", entry.layer()},
                                   {"op", entry.op()},
                                   {"phase", Name(entry.phase())},
                                   {"tensor", entry.tensor()},
                                   {"position", absl::StrFormat("%04d", position)}});
    };
    const auto is_shown = [&](const auto& entry) {
      return entry.side() == index_ && entry.step() == steps_ - 1;
    };
    for (const v1::Audit& audit : report_.audits()) {
      if (is_shown(audit) && !audit.has_no_rule())
        gauges_.layers.Add(kAuditRatio, labels_of(audit), RatioOf(audit));
    }
    for (const v1::Divergence& divergence : report_.divergences()) {
      if (!is_shown(divergence)) continue;
      const Labels labels = labels_of(divergence);
      // Pure noise is about 100% apart, and would top every panel.
      if (!divergence.noise()) gauges_.layers.Add(kRelativeL2, labels, divergence.relative_l2());
      gauges_.layers.Add(kMaxAbs, labels, divergence.max_abs());
    }
  }

  void GaugeSide() {
    const bool is_checked = !side_.incomplete() && report_.gate() != v1::GATE_NO_VERDICT;
    const bool over_budget = is_checked && std::ranges::count(report_.overspends(), side_.backend(),
                                                              &v1::Overspend::side) > 0;
    gauges_.at_fault = unaccepted_ > 0;
    gauges_.conclusive = gauges_.at_fault || is_checked;
    GaugeStatus(run_, public_url_, is_checked && findings_.empty() && !over_budget, over_budget,
                gauges_);
    const bool only_differs =
        gauges_.at_fault && std::ranges::all_of(Unaccepted(), &v1::Finding::has_other_side);
    using enum Standing::Status;
    const Standing::Status of_fault = IsFlaky() ? kFlaky : only_differs ? kDiffers : kFault;
    const Standing::Status of_checked = over_budget         ? kOverBudget
                                        : findings_.empty() ? kPass
                                                            : kTolerated;
    gauges_.standing = StandingOf(run_, gauges_.labels,
                                  gauges_.at_fault ? of_fault
                                  : is_checked     ? of_checked
                                                   : kNoVerdict);
    gauges_.standing.has_unchecked = !side_.coverage().unchecked().empty() ||
                                     std::ranges::any_of(side_.reruns(), &v1::Rerun::listed);
    Set(kSideInfo, 1,
        With(InfoOf(run_, public_url_), {{"library", ValueOr(side_.environment(), "library")},
                                         {"device", ValueOr(side_.environment(), "device")},
                                         {"blamed", only_differs ? "false" : ""}}));
    if (steps_ == 0) return;
    if (side_.has_coverage()) Set(kCoverage, side_.coverage().arithmetic_share());
    if (!side_.losses().empty()) Set(kLoss, *side_.losses().rbegin());
    Set(kWorstRatio, side_.repeatability().worst_ratio());
    if (!side_.logits_relative_l2().empty()) Set(kLogits, side_.logits_relative_l2(0));
    if (!side_.step_seconds().empty()) Set(kStepSeconds, std::ranges::min(side_.step_seconds()));
  }

  void GaugeFindings() {
    Set(kFindings, static_cast<double>(findings_.size() - unaccepted_), {{"accepted", "true"}});
    Set(kFindings, static_cast<double>(unaccepted_), {{"accepted", "false"}});
    Set(kFlaky, IsFlaky() ? 1 : 0);

    // One that comes back in each step is shown once.
    std::set<std::tuple<v1::FindingKind, std::string, v1::Phase>> shown;
    for (const v1::Finding* finding : findings_) {
      if (shown.size() == kMostFindings ||
          !shown.emplace(finding->kind(), finding->layer(), finding->phase()).second)
        continue;
      const bool has_file = !report_url_.empty() && !finding->reproducer().empty();
      Set(kFindingInfo, 1,
          {{"run_id", run_.run_id()},
           {"kind", Name(finding->kind())},
           {"layer", finding->layer()},
           {"phase", Name(finding->phase())},
           {"accepted", finding->has_known_as() ? "true" : "false"},
           {"report_url", report_url_},
           {"history_url", HistoryOf(run_, public_url_)},
           {"reproducer_url",
            has_file ? report_url_ + "/reproducers/" + finding->reproducer() : ""}});
    }
  }

  const v1::Run& run_;
  const v1::Report& report_;
  const int index_;
  const v1::Side& side_;
  const int steps_;
  const std::string& public_url_;
  const std::string report_url_;
  SideGauges gauges_;
  // The side's own. So many at the front are not accepted.
  std::vector<const v1::Finding*> findings_;
  size_t unaccepted_;
};

}  // namespace

Labels CaseLabels(const v1::Run& run) {
  const v1::Comparison& request = run.comparison();
  return {{"suite", run.tracked() ? request.suite() : ""},
          {"case", run.tracked() ? request.case_name() : ""},
          {"seed", run.tracked() ? absl::StrCat(request.seed()) : ""}};
}

SideGauges GaugesWithoutReport(const v1::Run& run, const Labels& labels,
                               const std::string& public_url) {
  SideGauges gauges{.labels = labels, .refused = run.state() == v1::RUN_STATE_REFUSED};
  // A run whose report found no room on the disk still has its gate. Nothing says which side a
  // fault was in, so each side shows it and none is blamed.
  const v1::Gate gate = run.gate();
  gauges.standing = StandingOf(run, labels, StatusOf(gate));
  gauges.at_fault = gate == v1::GATE_FAILED;
  gauges.conclusive = gate != v1::GATE_UNSPECIFIED && gate != v1::GATE_NO_VERDICT;
  GaugeStatus(run, public_url, gate == v1::GATE_PASSED, gate == v1::GATE_OVER_BUDGET, gauges);
  gauges.summary.Add(
      kSideInfo,
      With(With(labels, InfoOf(run, public_url)), {{"blamed", gauges.at_fault ? "false" : ""}}), 1);
  if (gauges.conclusive) {
    gauges.summary.Add(kFindings, With(labels, {{"accepted", "false"}}), gauges.at_fault ? 1 : 0);
    gauges.summary.Add(kFindings, With(labels, {{"accepted", "true"}}),
                       gate == v1::GATE_TOLERATED ? 1 : 0);
  }
  return gauges;
}

std::vector<SideGauges> GaugesOf(const v1::Run& run, const v1::Report* report,
                                 const std::string& public_url) {
  const v1::Comparison& request = report == nullptr ? run.comparison() : report->comparison();
  std::vector<std::string> names;
  if (report != nullptr) {
    for (const v1::Side& side : report->sides()) names.push_back(side.backend());
  } else if (TracePaths(request).empty()) {
    names.assign(request.backends().begin(), request.backends().end());
  }
  std::vector<SideGauges> sides;
  // A reproducer has no model, and one layer says nothing of the others.
  if (IsOneOperation(request)) return sides;
  for (int side = 0; side < std::ssize(names); ++side) {
    const Labels labels = With(CaseLabels(run), {{"model", ModelName(request.model())},
                                                 {"baseline", SideLabel(names, 0)},
                                                 {"side", SideLabel(names, side)}});
    sides.push_back(report == nullptr ? GaugesWithoutReport(run, labels, public_url)
                                      : Gauger(run, *report, side, labels, public_url).Gauge());
  }
  return sides;
}

}  // namespace zooparity
