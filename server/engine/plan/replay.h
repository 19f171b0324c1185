#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_REPLAY_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_REPLAY_H_

#include <string>

#include "absl/status/statusor.h"
#include "core/recording/reproducer.h"
#include "server/engine/plan/job.h"

// Runs that take a reproducer or an operation in place of a model.

namespace zooparity {

// Whatever is wrong with the file is InvalidArgument, and names it.
absl::StatusOr<StoredRecording> ReadReproducer(const std::string& path, const Files& files);

// Fills in the job's recording and its sides, and the request's cut. The request has its defaults,
// but may lack sides.
absl::Status PlanReplay(Catalog& catalog, const Files& files, Job& job);

// Gives each tensor of `inputs` the corner of its namesake in `recorded`.
absl::Status CopyCorners(const Recording& recorded, const Program& program,
                         const Recording& inputs);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_REPLAY_H_
