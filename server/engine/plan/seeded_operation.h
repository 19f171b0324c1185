#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_SEEDED_OPERATION_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_SEEDED_OPERATION_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/recording/recording.h"
#include "zooparity/program.pb.h"

// For a request that has an operation in place of a model.
namespace zooparity {

// Trusts nothing in `bytes`. Every error is InvalidArgument.
absl::StatusOr<Program> ParseOperation(const std::string& bytes);

// Gives each tensor that `excerpt` is given a value in `recording`, of the size that it has in a
// network.
void SeedOperands(uint64_t seed, const Program& excerpt, const Recording& recording);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_SEEDED_OPERATION_H_
