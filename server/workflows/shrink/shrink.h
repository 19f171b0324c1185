#ifndef ZOOPARITY_SERVER_WORKFLOWS_SHRINK_SHRINK_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SHRINK_SHRINK_H_

#include <functional>

#include "absl/status/statusor.h"
#include "server/workflows/runner.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

using StillFails = std::function<absl::StatusOr<bool>(const v1::Sizes&)>;

// Lowers the lengths of a failing operation, one after the other, until taking 1 from any of them
// would make it pass. The result is the last that `fails` said yes to, or `sizes` itself.
absl::StatusOr<v1::Sizes> Shrink(v1::Sizes sizes, const StillFails& fails);

// Cuts a replay down for as long as its first finding stays at the same side and operation.
// `failed` must have a finding. The result names that run itself if no smaller one fails.
absl::StatusOr<v1::Shrunk> ShrinkReplay(Runner& runner, const v1::Report& failed);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SHRINK_SHRINK_H_
