#include "server/metrics/layer_metrics.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/names.h"

namespace zooparity {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;
using Families = std::vector<prometheus::MetricFamily>;

// Indices into EmptyFamilies.
enum Gauge { kRelativeL2, kMaxAbs, kAuditRatio, kLoss, kPassed, kCompleted };

Families EmptyFamilies() {
  constexpr prometheus::MetricType kGauge = prometheus::MetricType::Gauge;
  return {
      {"zooparity_layer_divergence_relative_l2",
       "Relative L2 distance of a tensor from the baseline's, in the run's last step.", kGauge},
      {"zooparity_layer_divergence_max_absolute",
       "Largest difference of a tensor's elements from the baseline's, in the run's last step.",
       kGauge},
      {"zooparity_layer_audit_ratio",
       "A result's error as a share of its rounding bound, in the run's last step. Above 1 is a "
       "fault.",
       kGauge},
      {"zooparity_loss", "A side's loss in the run's last step.", kGauge},
      {"zooparity_side_passed",
       "1 if all of a side's results in the run were audited and right, else 0.", kGauge},
      {"zooparity_side_completed_timestamp_seconds", "When the run that these gauges show ended.",
       kGauge},
  };
}

// The second of two equal sides is "onednn#2", since series must differ in their labels.
std::string SideLabel(const v1::Report& report, int side) {
  const std::string& backend = report.sides(side).backend();
  const auto before = std::ranges::count(report.sides().begin(), report.sides().begin() + side,
                                         backend, &v1::Side::backend);
  return before == 0 ? backend : absl::StrCat(backend, "#", before + 1);
}

bool HasFinding(const v1::Report& report, int side) {
  return std::ranges::count(report.findings(), side, &v1::Finding::side) > 0;
}

bool Passed(const v1::Report& report, int side) {
  return report.sides(side).losses_size() == report.comparison().steps() &&
         !HasFinding(report, side) &&
         std::ranges::none_of(report.audits(), [&](const v1::Audit& audit) {
           return audit.side() == side && audit.outcome() != v1::AUDIT_OUTCOME_WITHIN_BOUND;
         });
}

Families FamiliesOf(const v1::Report& report, int side, const Labels& side_labels) {
  Families families = EmptyFamilies();
  const auto set = [&](Gauge gauge, double value, const Labels& more = {}) {
    prometheus::ClientMetric& metric = families[gauge].metric.emplace_back();
    metric.label = side_labels;
    metric.label.insert(metric.label.end(), more.begin(), more.end());
    metric.gauge.value = value;
  };
  const auto tensor_labels = [](const auto& entry) -> Labels {
    return {{"layer", entry.layer()},
            {"op", entry.op()},
            {"phase", Name(entry.phase())},
            {"tensor", entry.tensor()}};
  };

  const auto& losses = report.sides(side).losses();
  const int last_step = losses.size() - 1;
  for (const v1::Divergence& divergence : report.divergences()) {
    if (divergence.side() != side || divergence.step() != last_step) continue;
    // Pure noise is about 100% apart, and would top every panel.
    if (!divergence.noise()) set(kRelativeL2, divergence.relative_l2(), tensor_labels(divergence));
    set(kMaxAbs, divergence.max_abs(), tensor_labels(divergence));
  }
  for (const v1::Audit& audit : report.audits()) {
    if (audit.side() != side || audit.step() != last_step) continue;
    // As NaN it would slip through `max` and `> 1`.
    set(kAuditRatio, audit.outcome() == v1::AUDIT_OUTCOME_NON_FINITE ? INFINITY : audit.ratio(),
        tensor_labels(audit));
  }
  if (!losses.empty()) set(kLoss, losses[last_step]);
  set(kPassed, Passed(report, side) ? 1 : 0);
  set(kCompleted,
      static_cast<double>(report.timings().started().seconds()) + report.timings().total_seconds());
  return families;
}

}  // namespace

void LayerMetrics::Record(const v1::Report& report) {
  // One model, whichever checkout it was submitted from.
  const std::string model = std::filesystem::path(report.comparison().model()).filename(),
                    baseline = SideLabel(report, 0);
  const std::lock_guard lock(mutex_);
  for (int side = 0; side < report.sides_size(); ++side) {
    // A side that never ran has nothing to say against what its last run showed.
    if (report.sides(side).losses().empty() && !HasFinding(report, side)) continue;
    const std::string label = SideLabel(report, side);
    Snapshot snapshot{
        {model, baseline, label},
        FamiliesOf(report, side, {{"model", model}, {"baseline", baseline}, {"side", label}})};
    snapshots_.remove_if([&](const Snapshot& old) { return old.key == snapshot.key; });
    snapshots_.push_front(std::move(snapshot));
  }

  size_t series = 0;
  snapshots_.remove_if([&](const Snapshot& snapshot) {
    for (const prometheus::MetricFamily& family : snapshot.families) series += family.metric.size();
    return series > kMostSeries;
  });
}

Families LayerMetrics::Collect() const {
  Families all = EmptyFamilies();
  const std::lock_guard lock(mutex_);
  for (const Snapshot& snapshot : snapshots_) {
    for (size_t gauge = 0; gauge < all.size(); ++gauge) {
      const auto& series = snapshot.families[gauge].metric;
      all[gauge].metric.insert(all[gauge].metric.end(), series.begin(), series.end());
    }
  }
  std::erase_if(all, [](const prometheus::MetricFamily& family) { return family.metric.empty(); });
  return all;
}

}  // namespace zooparity
