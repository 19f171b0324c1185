#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_SAME_WORK_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_SAME_WORK_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/recording/faults.h"
#include "server/engine/sides/side.h"

// Whether sides that were not run together did the same work. Each side's audit can hold although
// they did not, and no limit on their divergence could tell. So this looks only at what must be
// equal exactly: the operations, and what they were given.

namespace zooparity {

// The other sides that were part of the same comparison as `side` when it ran.
Companions CompanionsOf(const Sides& sides, int side);

// An undecided rerun for each layer in which `side` differs from the reference: the first side that
// takes the server's inputs, or else the baseline. `inputs` are those of the first step.
absl::StatusOr<std::vector<v1::Rerun>> LayersWithOtherWork(const Job& job, const Sides& sides,
                                                           int side, const Inputs& inputs);

// An error if `side` says that it had other inputs or settings than another side. `server_digest`
// is that of the server's inputs for a whole run, or empty.
absl::Status CheckSameInputs(const Job& job, const Sides& sides, int side,
                             const std::string& server_digest);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_SAME_WORK_H_
