#ifndef ZOOPARITY_SERVER_METRICS_LAYER_METRICS_H_
#define ZOOPARITY_SERVER_METRICS_LAYER_METRICS_H_

#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <vector>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// The gauges of each model's latest run on each pair of sides. A run's series are replaced as a
// whole, so a scrape never mixes two runs, and layers that are gone leave nothing. Thread-safe.
class LayerMetrics final : public prometheus::Collectable {
 public:
  // Beyond this, the series of the oldest runs are dropped.
  static constexpr size_t kMostSeries = 200'000;

  void Record(const v1::Report& report);
  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  struct Snapshot {
    // The labels model, baseline and side.
    std::tuple<std::string, std::string, std::string> key;
    std::vector<prometheus::MetricFamily> families;
  };

  mutable std::mutex mutex_;
  // Newest first.
  std::list<Snapshot> snapshots_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_LAYER_METRICS_H_
