#ifndef ZOOPARITY_SERVER_API_STORED_BASELINE_H_
#define ZOOPARITY_SERVER_API_STORED_BASELINE_H_

#include <string>

#include "server/runs/run_store.h"

namespace zooparity {

// For each case of `suite`, its latest tracked run on `branch` that has a verdict. It prefers a run
// with the case's seed, and then one with its sides. A case that has none is left out, so that all
// its findings are new. A suite that is itself on `branch` passes over the runs of its own commit,
// or a job that failed would pass when it is retried.
absl::StatusOr<v1::SuiteReport> StoredBaseline(RunStore& store, const v1::Suite& suite,
                                               const std::string& branch);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_STORED_BASELINE_H_
