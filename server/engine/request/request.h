#ifndef ZOOPARITY_SERVER_ENGINE_REQUEST_REQUEST_H_
#define ZOOPARITY_SERVER_ENGINE_REQUEST_REQUEST_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

inline constexpr const char* kMxnetPreset = "mxnet-test-training";
inline constexpr const char* kJudgeOnCpu = "cpu";
inline constexpr const char* kJudgeOnGpu = "gpu";

// Whether it has a reproducer or an operation in place of a model.
bool IsOneOperation(const v1::Comparison& request);

// Whether it gives --mean, --std or --resize.
bool HasImageOptions(const v1::Comparison& request);

// Fills in all that the request leaves open. A seed is drawn anew on each call.
v1::Comparison WithDefaults(v1::Comparison request);

// Checks the numbers of a request that has its defaults. The messages name the command line's
// flags.
absl::Status CheckRanges(const v1::Comparison& request);

inline constexpr const char* kTracePrefix = "trace:";
// Set if the side is a trace.
std::optional<std::string> TracePath(const std::string& side);
std::vector<std::string> TracePaths(const v1::Comparison& request);
bool HasOnlyTraces(const v1::Comparison& request);

// The other budgets are named for the phases.
inline constexpr const char* kLogitsBudget = "logits";
// Refuses an unknown name, and a negative budget.
absl::Status CheckBudgets(const v1::Comparison& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_REQUEST_REQUEST_H_
