#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_BUDGETS_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_BUDGETS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "zooparity/v1/report.pb.h"

// Report.overspends has one entry for each side and budget: the furthest that the side went beyond.

namespace zooparity {

// Holds one divergence against the budget of its phase and, for the logits, against theirs.
void ChargeBudgets(const v1::Divergence& divergence, bool is_logits, uint64_t seed,
                   v1::Report& report);

// Charges the divergences that the report holds, and folds the overspends that it has already.
void SettleBudgets(v1::Report& report);

// An error if some side had no tensor to hold against a budget, which thus could not be overspent.
absl::Status CheckBudgetsWereMeasured(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_BUDGETS_H_
