#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_PLAN_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_PLAN_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/files.h"
#include "models/graph/graph.h"
#include "server/engine/workers/catalog.h"
#include "server/workflows/sweep/drawn_layers.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

struct SweepPlan {
  // With its defaults. Each trial takes its seed, repeats and timeout.
  v1::Comparison request;
  // For each backend that was asked for, all its settings. Some may not run here.
  std::vector<std::vector<SideSpec>> backends;
  // Without one, layers are drawn.
  std::optional<Graph> model;
  std::vector<LayerFamily> families;
  std::optional<double> seconds;
  std::optional<int> layers;
};

// Fills in the defaults, loads the model from `files`, and lists the settings of each backend.
absl::StatusOr<SweepPlan> PlanSweep(const v1::SweepRequest& asked,
                                    const v1::ListBackendsResponse& installed, const Files& files);

// Each combination of the swept values of the keys that `text` leaves open. The defaults come
// first.
absl::StatusOr<std::vector<SideSpec>> SidesToSweep(const std::string& text,
                                                   const v1::ListBackendsResponse& installed);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_PLAN_H_
