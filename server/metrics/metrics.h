#ifndef ZOOPARITY_SERVER_METRICS_METRICS_H_
#define ZOOPARITY_SERVER_METRICS_METRICS_H_

#include <mutex>
#include <string>

#include "server/metrics/latest_runs.h"
#include "server/runs/run_queue.h"

namespace zooparity {

// What /metrics shows. Thread-safe.
class Metrics {
 public:
  // Room for the benchmark on three sides, beside a team's own suites.
  static constexpr size_t kDefaultSeriesLimit = 600'000;

  // A fifth of the series are for ad-hoc runs, which thus never push out a tracked one. `store`
  // must outlive it.
  Metrics(RunStore& store, size_t series_limit, std::string public_url)
      : store_(store),
        public_url_(std::move(public_url)),
        tracked_(series_limit - series_limit / 5),
        ad_hoc_(series_limit / 5) {}

  // Takes up the gauges of the stored runs.
  absl::Status Restore();
  // For a run that has ended. `report` is null unless it finished.
  void Record(const v1::Run& run, const v1::Report* report);

  std::string Scrape(const RunQueue::Load& load, const v1::ListHostsResponse& fleet);
  // Of each side that has gauges, newest first.
  std::vector<Standing> Standings(bool tracked);

 private:
  RunStore& store_;
  const std::string public_url_;
  std::mutex mutex_;
  LatestRuns tracked_, ad_hoc_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_METRICS_H_
