#include "server/metrics/latest_runs.h"

#include <algorithm>
#include <utility>

namespace zooparity {

void LatestRuns::Add(SideGauges gauges, Time ended) {
  const auto value = &Labels::value_type::second;
  snapshots_.remove_if([&](const Snapshot& old) {
    return std::ranges::equal(old.gauges.labels, gauges.labels, {}, value, value);
  });
  snapshots_.push_front({std::move(gauges), ended});

  size_t used = 0;
  const auto admit = [&](const Exposition& part) {
    const bool fits = used + part.series() <= most_series_;
    if (fits) used += part.series();
    return fits;
  };
  snapshots_.remove_if([&](const Snapshot& snapshot) { return !admit(snapshot.gauges.summary); });
  for (Snapshot& snapshot : snapshots_) {
    if (!admit(snapshot.gauges.layers))
      snapshot.dropped_series = std::exchange(snapshot.gauges.layers, {}).series();
  }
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
