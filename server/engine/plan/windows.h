#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_

#include "absl/status/status.h"
#include "server/engine/plan/job.h"

namespace zooparity {

// Gives each side a schedule, unless the step is small or something needs all of it at once. A
// request that asks for windows and cannot have them is refused.
absl::Status PlanWindows(Job& job);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_WINDOWS_H_
