#ifndef ZOOPARITY_SERVER_WEB_ROUTES_H_
#define ZOOPARITY_SERVER_WEB_ROUTES_H_

#include <string>

#include "server/fleet/fleet.h"
#include "server/metrics/metrics.h"
#include "server/runs/run_queue.h"
#include "server/web/web_server.h"

namespace zooparity {

// The pages of the HTTP port. Thread-safe.
struct Routes {
  absl::StatusOr<Page> operator()(const std::string& path) const;

  RunQueue& runs;
  Metrics& metrics;
  // Null if there is none.
  const fleet::Fleet* fleet;
  // Where clients reach the API, for the command that repeats a run.
  std::string api_address;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_ROUTES_H_
