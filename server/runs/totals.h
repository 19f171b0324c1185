#ifndef ZOOPARITY_SERVER_RUNS_TOTALS_H_
#define ZOOPARITY_SERVER_RUNS_TOTALS_H_

#include <cstdint>
#include <map>
#include <string>

#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Counts over all the runs that a server has ended, including those that it has since forgotten.
// The keys are stored, so they must not change.
using Totals = std::map<std::string, int64_t>;

// A key is one of these and an outcome or a kind of finding: "runs/pass".
inline constexpr const char* kRunsTotal = "runs/";
inline constexpr const char* kTrackedRunsTotal = "tracked/";
inline constexpr const char* kFindingsTotal = "findings/";
inline constexpr const char* kMillisecondsTotal = "milliseconds";
// Runs whose reproducers were dropped.
inline constexpr const char* kDroppedReproducersTotal = "dropped_reproducers";

// What one run adds. `report` is null unless it finished.
Totals TotalsOf(const v1::Run& run, const v1::Report* report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_TOTALS_H_
