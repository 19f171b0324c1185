#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_MEMORY_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_MEMORY_H_

#include "absl/status/status.h"
#include "server/engine/plan/job.h"

// A run that does not fit would be killed by the kernel, and might take others with it.

namespace zooparity {

// Of all the tensors of one step. A double, since an absurd request overflows an integer.
double RecordingBytes(const Program& program);

// Of the sides, the inputs and the judge.
double NeededBytes(const Job& job);

// InvalidArgument if the job needs more than `bytes`, which follow `limit` in the message.
absl::Status CheckFitsIn(const Job& job, double bytes, const char* limit);

// The same for all that the machine, or this process's cgroup, has.
absl::Status CheckCouldFit(const Job& job);

// ResourceExhausted if it needs more than is free now.
absl::Status CheckFitsNow(const Job& job);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_MEMORY_H_
