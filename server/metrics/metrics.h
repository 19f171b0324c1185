#ifndef ZOOPARITY_SERVER_METRICS_METRICS_H_
#define ZOOPARITY_SERVER_METRICS_METRICS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/service.pb.h"

namespace prometheus {
class Counter;
class Exposer;
class Registry;
template <typename T>
class Family;
}  // namespace prometheus

namespace zooparity {

class LayerMetrics;

// Serves /metrics for Prometheus. Thread-safe.
class Metrics {
 public:
  // `address` is HOST:PORT; with port 0, one is chosen.
  static absl::StatusOr<std::unique_ptr<Metrics>> Serve(const std::string& address);
  ~Metrics();

  int port() const;

  // For a run that has ended; `report` is null unless it finished.
  void Record(const v1::Run& run, const v1::Report* report);

 private:
  explicit Metrics(const std::string& address);

  const std::shared_ptr<prometheus::Registry> counters_;
  prometheus::Family<prometheus::Counter>& runs_;
  prometheus::Family<prometheus::Counter>& findings_;
  const std::shared_ptr<LayerMetrics> layers_;
  const std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_METRICS_H_
