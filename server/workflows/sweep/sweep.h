#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/workflows/sweep/attempt.h"
#include "server/workflows/sweep/triage.h"
#include "models/graph/graph.h"
#include "server/engine/workers/catalog.h"
#include "zooparity/v1/sweep.pb.h"

namespace zooparity::cli {

inline constexpr int kSweepFormatVersion = 1;

struct SweepPlan {
  // With its defaults. Its seed, repeats and timeout go for each trial.
  v1::Comparison request;
  // For each backend that was asked for, all its settings. Some may not run here.
  std::vector<std::vector<SideSpec>> backends;
  // Without one, layers are drawn.
  std::optional<Graph> model;
  std::optional<double> seconds;
  std::optional<int> layers;
};

struct SweepHooks {
  RunComparison run;
  Triage::OnBug on_bug;
  std::function<void(const v1::Progress&)> on_progress;
};

// Audits each implementation of each operation on each side. Whatever a side does, there is a
// report.
absl::StatusOr<v1::SweepReport> Sweep(const SweepPlan& plan, const SweepHooks& hooks);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_
