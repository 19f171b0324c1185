#include "server/metrics/latest_runs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace zooparity {
namespace {

bool BeginsWith(const Labels& labels, const Labels& prefix) {
  return std::equal(prefix.begin(), prefix.end(), labels.begin(),
                    [](const auto& a, const auto& b) { return a.second == b.second; });
}

size_t SeriesWithoutLayers(const SideGauges& gauges) {
  return gauges.status.series() + gauges.summary.series();
}

}  // namespace

void LatestRuns::Add(SideGauges gauges, Time ended) {
  const auto old = std::ranges::find_if(snapshots_, [&](const Snapshot& snapshot) {
    return BeginsWith(snapshot.gauges.labels, gauges.labels);
  });
  if (old != snapshots_.end()) {
    if (old->gauges.at_fault && !gauges.conclusive) {
      old->gauges.status = std::move(gauges.status);
      gauges = std::move(old->gauges);
    }
    snapshots_.erase(old);
  }
  // It would push out all the others, and then go itself.
  const size_t dropped = SeriesWithoutLayers(gauges) + gauges.layers.series() > most_series_
                             ? std::exchange(gauges.layers, {}).series()
                             : 0;
  snapshots_.push_front({std::move(gauges), ended, dropped});

  size_t used = 0;
  snapshots_.remove_if([&](const Snapshot& snapshot) {
    return (used += SeriesWithoutLayers(snapshot.gauges)) > most_series_;
  });
  while (series() > most_series_) DropLayers();
}

std::vector<Labels> LatestRuns::SidesOf(const Labels& prefix) const {
  std::vector<Labels> sides;
  for (const Snapshot& snapshot : snapshots_) {
    if (BeginsWith(snapshot.gauges.labels, prefix)) sides.push_back(snapshot.gauges.labels);
  }
  return sides;
}

void LatestRuns::ForgetRefusals(const Labels& prefix) {
  snapshots_.remove_if([&](const Snapshot& snapshot) {
    return snapshot.gauges.refused && BeginsWith(snapshot.gauges.labels, prefix);
  });
}

void LatestRuns::ForgetOtherModels(const Labels& of_case, const std::string& model) {
  snapshots_.remove_if([&](const Snapshot& snapshot) {
    const Labels& labels = snapshot.gauges.labels;
    return BeginsWith(labels, of_case) && labels[of_case.size()].second != model;
  });
}

void LatestRuns::DropLayers() {
  std::map<std::string, std::pair<size_t, Snapshot*>> by_suite;
  for (Snapshot& snapshot : snapshots_) {
    if (snapshot.gauges.layers.series() == 0) continue;
    auto& [series, oldest] = by_suite[snapshot.gauges.suite()];
    series += snapshot.gauges.layers.series();
    oldest = &snapshot;
  }
  Snapshot& snapshot = *std::ranges::max_element(by_suite, {}, [](const auto& suite) {
                          return suite.second.first;
                        })->second.second;
  snapshot.dropped_series = std::exchange(snapshot.gauges.layers, {}).series();
}

void LatestRuns::Expire(Time now) {
  snapshots_.remove_if([&](const Snapshot& snapshot) { return snapshot.ended + kLifetime < now; });
}

void LatestRuns::AppendTo(std::vector<const Exposition*>& parts) const {
  for (const Snapshot& snapshot : snapshots_)
    parts.insert(parts.end(),
                 {&snapshot.gauges.status, &snapshot.gauges.summary, &snapshot.gauges.layers});
}

void LatestRuns::AppendTo(std::vector<Standing>& standings) const {
  for (const Snapshot& snapshot : snapshots_) standings.push_back(snapshot.gauges.standing);
}

size_t LatestRuns::series() const {
  size_t series = 0;
  for (const Snapshot& snapshot : snapshots_)
    series += SeriesWithoutLayers(snapshot.gauges) + snapshot.gauges.layers.series();
  return series;
}

size_t LatestRuns::dropped_series() const {
  size_t series = 0;
  for (const Snapshot& snapshot : snapshots_) series += snapshot.dropped_series;
  return series;
}

}  // namespace zooparity
