#ifndef ZOOPARITY_SERVER_METRICS_LATEST_RUNS_H_
#define ZOOPARITY_SERVER_METRICS_LATEST_RUNS_H_

#include <chrono>
#include <list>
#include <vector>

#include "server/metrics/side_gauges.h"

namespace zooparity {

// The gauges of each side's latest run, within a limit on series. Beyond it the oldest runs of the
// largest suite lose their per-layer series; the other series go only when there is no room for
// them alone. One thread at a time.
class LatestRuns {
 public:
  using Time = std::chrono::system_clock::time_point;

  // So that a case which was taken out of its suite does not stay on the panels for ever.
  static constexpr std::chrono::days kLifetime{30};

  explicit LatestRuns(size_t most_series) : most_series_(most_series) {}

  // They replace those with the same labels, but for the findings and figures of a fault that they
  // do not clear.
  void Add(SideGauges gauges, Time ended);
  // The labels of each side whose labels begin with `prefix`.
  std::vector<Labels> SidesOf(const Labels& prefix) const;
  // Forgets those of them that show nothing but a refusal.
  void ForgetRefusals(const Labels& prefix);
  // Forgets the sides of a case that ran another model than `model`.
  void ForgetOtherModels(const Labels& of_case, const std::string& model);
  void Expire(Time now);

  void AppendTo(std::vector<const Exposition*>& parts) const;
  void AppendTo(std::vector<Standing>& standings) const;
  size_t series() const;
  size_t dropped_series() const;

 private:
  struct Snapshot {
    SideGauges gauges;
    Time ended;
    size_t dropped_series = 0;
  };

  void DropLayers();

  const size_t most_series_;
  // Newest first.
  std::list<Snapshot> snapshots_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_LATEST_RUNS_H_
