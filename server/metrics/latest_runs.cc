#include "server/metrics/latest_runs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace zooparity {

void LatestRuns::Add(SideGauges gauges, Time ended) {
  const auto value = &Labels::value_type::second;
  snapshots_.remove_if([&](const Snapshot& old) {
    return std::ranges::equal(old.gauges.labels, gauges.labels, {}, value, value);
  });
  // It would push out all the others, and then go itself.
  const size_t dropped = gauges.summary.series() + gauges.layers.series() > most_series_
                             ? std::exchange(gauges.layers, {}).series()
                             : 0;
  snapshots_.push_front({std::move(gauges), ended, dropped});

  size_t used = 0;
  snapshots_.remove_if([&](const Snapshot& snapshot) {
    return (used += snapshot.gauges.summary.series()) > most_series_;
  });
  while (series() > most_series_) DropLayers();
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
    parts.insert(parts.end(), {&snapshot.gauges.summary, &snapshot.gauges.layers});
}

size_t LatestRuns::series() const {
  size_t series = 0;
  for (const Snapshot& snapshot : snapshots_)
    series += snapshot.gauges.summary.series() + snapshot.gauges.layers.series();
  return series;
}

size_t LatestRuns::dropped_series() const {
  size_t series = 0;
  for (const Snapshot& snapshot : snapshots_) series += snapshot.dropped_series;
  return series;
}

}  // namespace zooparity
