#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SIDES_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SIDES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/workers/catalog.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity::cli {

// Each combination of the swept values of the keys that `text` leaves open. The defaults come
// first.
absl::StatusOr<std::vector<SideSpec>> SidesToSweep(const std::string& text,
                                                   const v1::ListBackendsResponse& installed);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SIDES_H_
