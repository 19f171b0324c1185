#ifndef ZOOPARITY_TESTS_SUPPORT_AWKWARD_IMAGES_H_
#define ZOOPARITY_TESTS_SUPPORT_AWKWARD_IMAGES_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/plan/job.h"

// Batches on which rounding errors line up, cancel, underflow or drown in an offset.

namespace zooparity {

// "photo", "flat", "checkerboard", ...
std::vector<std::string> ImageKinds();

// Seeded batches of that kind, for a graph's input and classes.
absl::StatusOr<FillBatch> AwkwardBatches(const std::string& kind, uint64_t seed,
                                         const Graph& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_AWKWARD_IMAGES_H_
