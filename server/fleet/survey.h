#ifndef ZOOPARITY_SERVER_FLEET_SURVEY_H_
#define ZOOPARITY_SERVER_FLEET_SURVEY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/workers/worker_pool.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity::fleet {

struct Survey {
  // Its backends and GPUs. A GPU that is there and does not start is kLostGpu.
  v1::Host host;
  std::vector<std::string> gpu_backends;
};

// Starts each backend of this machine, on each GPU.
Survey SurveyMachine();

// Starts a worker for the side, and leaves it in the pool.
absl::StatusOr<wire::Environment> TryToStart(const std::string& side, WorkerPool& pool);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_SURVEY_H_
