#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_

#include <vector>

#include "absl/status/status.h"
#include "server/engine/plan/job.h"

namespace zooparity {

// Gives each side a schedule, unless the step is small or something needs all of it at once. A
// request that asks for windows and cannot have them is refused.
absl::Status PlanWindows(Job& job);

// For a job whose sides have started: the schedule that each needs if whole steps would not fit a
// GPU with that much memory. Empty if the planned ones stand.
std::vector<Schedule> SchedulesForGpu(const Job& job, double gpu_bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_
