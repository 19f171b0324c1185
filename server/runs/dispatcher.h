#ifndef ZOOPARITY_SERVER_RUNS_DISPATCHER_H_
#define ZOOPARITY_SERVER_RUNS_DISPATCHER_H_

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/plan/job.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Has runs carried out on other machines, many at a time. Thread-safe.
class Dispatcher {
 public:
  // On the thread of Execute, once a host has begun.
  using OnProgress = std::function<void(const v1::Progress&, int attempt)>;

  virtual ~Dispatcher() = default;

  // Fills in the hosts of a request for each host. They must not change once it is accepted.
  virtual absl::Status ChooseHosts(v1::Comparison& request) = 0;

  // As Compare does. `request` is as it was submitted, with its seed and hosts, and `job` its plan.
  // After a restart it takes up the run where it was.
  virtual absl::StatusOr<v1::Report> Execute(const std::string& run_id,
                                             const v1::Comparison& request, Job job,
                                             const std::stop_token& stop,
                                             const OnProgress& on_progress) = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_DISPATCHER_H_
