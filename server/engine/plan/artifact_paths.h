#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_ARTIFACT_PATHS_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_ARTIFACT_PATHS_H_

#include <filesystem>

#include "server/engine/plan/job.h"

namespace zooparity {

// Where --dump writes.
std::filesystem::path DumpFolder(const v1::Comparison& request);
// Where --record writes the trace of a side.
std::filesystem::path TraceOf(int side, const v1::Comparison& request);

// Makes the folders of --record and --dump, and refuses a pattern that matches no tensor.
absl::Status PlanArtifacts(const Job& job);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_ARTIFACT_PATHS_H_
