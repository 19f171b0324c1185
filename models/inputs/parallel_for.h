#ifndef ZOOPARITY_MODELS_INPUTS_PARALLEL_FOR_H_
#define ZOOPARITY_MODELS_INPUTS_PARALLEL_FOR_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace zooparity {

// Runs `task` for each index in [0, count) on all threads. Returns the error with the lowest index,
// so that the message does not depend on timing; tasks beyond it may not run.
absl::Status ParallelFor(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_PARALLEL_FOR_H_
