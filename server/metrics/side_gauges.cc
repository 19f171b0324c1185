#include "server/metrics/side_gauges.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "proto/names.h"
#include "server/comparison/request.h"
#include "server/comparison/verdict.h"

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
    "1 if all of a side's results in the run were audited and right, else 0."};
constexpr Metric kCompleted = {"zooparity_side_completed_timestamp_seconds",
                               "When the run that these gauges show ended."};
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
constexpr Metric kSideInfo = {"zooparity_side_info", "The run that these gauges show."};
constexpr Metric kFindingInfo = {"zooparity_finding_info", "A side's first findings in the run."};

constexpr size_t kMostFindings = 10;

// The second of two equal sides is "onednn#2", since series must differ in their labels.
std::string SideLabel(const v1::Report& report, int side) {
  const std::string& backend = report.sides(side).backend();
  const auto before = std::ranges::count(report.sides().begin(), report.sides().begin() + side,
                                         backend, &v1::Side::backend);
  return before == 0 ? backend : absl::StrCat(backend, "#", before + 1);
}

std::string ValueOr(const google::protobuf::Map<std::string, std::string>& map, const char* key) {
  return map.contains(key) ? map.at(key) : "";
}

class Gauger {
 public:
  Gauger(const v1::Run& run, const v1::Report& report, int side, const std::string& public_url)
      : run_(run),
        report_(report),
        index_(side),
        side_(report.sides(side)),
        steps_(StepsOf(report, side)),
        report_url_(public_url.empty() ? "" : absl::StrCat(public_url, "/runs/", run.run_id())) {
    const v1::Comparison& request = report.comparison();
    gauges_.labels = {{"suite", run.tracked() ? request.suite() : ""},
                      {"case", run.tracked() ? request.case_name() : ""},
                      {"seed", run.tracked() ? absl::StrCat(request.seed()) : ""},
                      {"model", ModelName(request.model())},
                      {"baseline", SideLabel(report, 0)},
                      {"side", SideLabel(report, side)}};
  }

  SideGauges Gauge() && {
    GaugeLayers();
    GaugeSide();
    GaugeFindings();
    return std::move(gauges_);
  }

 private:
  Labels With(const Labels& more) const {
    Labels labels = gauges_.labels;
    labels.insert(labels.end(), more.begin(), more.end());
    return labels;
  }
  void Set(const Metric& metric, double value, const Labels& more = {}) {
    gauges_.summary.Add(metric, With(more), value);
  }

  void GaugeLayers() {
    std::map<std::string, size_t> positions;
    const auto labels_of = [&](const auto& entry) {
      const size_t position = positions.try_emplace(entry.layer(), positions.size()).first->second;
      return With({{"layer", entry.layer()},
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
    const bool passed = steps_ == report_.comparison().steps() &&
                        side_.unrecorded().likeness() != v1::LIKENESS_DIFFERENT &&
                        std::ranges::count(report_.findings(), index_, &v1::Finding::side) == 0 &&
                        std::ranges::none_of(report_.audits(), [&](const v1::Audit& audit) {
                          return audit.side() == index_ && !AllowsAPass(audit);
                        });
    Set(kPassed, passed ? 1 : 0);
    Set(kCompleted, static_cast<double>(
                        google::protobuf::util::TimeUtil::TimestampToMilliseconds(run_.ended())) /
                        1000);
    Set(kSideInfo, 1,
        {{"run_id", run_.run_id()},
         {"verdict", Name(report_.verdict())},
         {"commit", ValueOr(report_.comparison().labels(), "commit")},
         {"library", ValueOr(side_.environment(), "library")},
         {"device", ValueOr(side_.environment(), "device")},
         {"report_url", report_url_}});
    if (steps_ == 0) return;
    if (side_.has_coverage()) Set(kCoverage, side_.coverage().arithmetic_share());
    if (!side_.losses().empty()) Set(kLoss, *side_.losses().rbegin());
    Set(kWorstRatio, side_.repeatability().worst_ratio());
    if (!side_.logits_relative_l2().empty()) Set(kLogits, side_.logits_relative_l2(0));
    if (!side_.step_seconds().empty()) Set(kStepSeconds, std::ranges::min(side_.step_seconds()));
  }

  void GaugeFindings() {
    std::vector<const v1::Finding*> findings;
    for (const v1::Finding& finding : report_.findings()) {
      if (finding.side() == index_) findings.push_back(&finding);
    }
    const auto accepted =
        std::ranges::stable_partition(findings, std::not_fn(&v1::Finding::has_known_as));
    Set(kFindings, static_cast<double>(accepted.size()), {{"accepted", "true"}});
    Set(kFindings, static_cast<double>(findings.size() - accepted.size()), {{"accepted", "false"}});
    // A crash keeps its kind however rare it is.
    const auto is_flaky = [&](const v1::Finding* finding) {
      return finding->kind() == v1::FINDING_KIND_FLAKY ||
             (report_.comparison().seeds() == 1 &&
              finding->frequency().failures() < finding->frequency().runs());
    };
    Set(kFlaky, std::any_of(findings.begin(), accepted.begin(), is_flaky) ? 1 : 0);

    // One that comes back in each step is shown once.
    std::set<std::tuple<v1::FindingKind, std::string, v1::Phase>> shown;
    for (const v1::Finding* finding : findings) {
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
           {"reproducer_url",
            has_file ? report_url_ + "/reproducers/" + finding->reproducer() : ""}});
    }
  }

  const v1::Run& run_;
  const v1::Report& report_;
  const int index_;
  const v1::Side& side_;
  const int steps_;
  const std::string report_url_;
  SideGauges gauges_;
};

}  // namespace

std::vector<SideGauges> GaugesOf(const v1::Run& run, const v1::Report& report,
                                 const std::string& public_url) {
  std::vector<SideGauges> sides;
  // A reproducer has no model, and one layer says nothing of the others.
  if (IsOneOperation(report.comparison())) return sides;
  for (int side = 0; side < report.sides_size(); ++side) {
    if (StepsOf(report, side) > 0 ||
        std::ranges::count(report.findings(), side, &v1::Finding::side) > 0)
      sides.push_back(Gauger(run, report, side, public_url).Gauge());
  }
  return sides;
}

}  // namespace zooparity
