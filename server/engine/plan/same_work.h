#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_SAME_WORK_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_SAME_WORK_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/plan/job.h"

// Whether a trace did the same work as the sides that it is set against. Each side's audit can hold
// although they did not, and no limit on their divergence could tell. So this looks only at what
// must be equal exactly: the operations, and what they were given.

namespace zooparity {

// The side that traces are held against: the first that runs now, or else the baseline.
int ReferenceSide(const Job& job);

// Whether one recorder wrote both traces in one comparison.
bool WereRecordedTogether(const Trace& a, const Trace& b);

// An undecided rerun for each layer in which the trace `side` differs from the reference side.
// `inputs` are those of the first step of the sides that run now.
absl::StatusOr<std::vector<v1::Rerun>> LayersWithOtherWork(const Job& job, int side,
                                                           const Recording& inputs);

// An error if the trace `side` says that it had other inputs or settings than another side.
// `live_digest` is that of the sides that run now, or empty.
absl::Status CheckSameInputs(const Job& job, int side, const std::string& live_digest);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_SAME_WORK_H_
