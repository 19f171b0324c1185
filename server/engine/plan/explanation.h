#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_EXPLANATION_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_EXPLANATION_H_

#include "server/engine/plan/job.h"

namespace zooparity {

// Adds to a job what an explanation needs: its contrasts, and the witnesses that they refer to.
absl::Status PlanExplanation(Catalog& catalog, Job& job);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_EXPLANATION_H_
