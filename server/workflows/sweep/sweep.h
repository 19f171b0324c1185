#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_

#include <functional>

#include "absl/status/statusor.h"
#include "server/workflows/runner.h"
#include "server/workflows/sweep/plan.h"
#include "server/workflows/sweep/triage.h"
#include "zooparity/v1/sweep.pb.h"

namespace zooparity {

inline constexpr int kSweepFormatVersion = 1;

struct SweepHooks {
  Triage::OnBug on_bug;
  std::function<void(const v1::Progress&)> on_progress;
};

// Audits each implementation of each operation on each side. Whatever a side does, there is a
// report.
absl::StatusOr<v1::SweepReport> Sweep(Runner& runner, const SweepPlan& plan,
                                      const SweepHooks& hooks);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SWEEP_H_
