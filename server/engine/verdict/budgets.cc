#include "server/engine/verdict/budgets.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// NaN is further than any number.
bool IsFurther(double relative_l2, double than) {
  return !std::isnan(than) && (std::isnan(relative_l2) || relative_l2 > than);
}

void KeepFurthest(const v1::Overspend& over, v1::Report& report) {
  for (v1::Overspend& known : *report.mutable_overspends()) {
    if (known.side() != over.side() || known.budget() != over.budget()) continue;
    if (IsFurther(over.relative_l2(), known.relative_l2())) known = over;
    return;
  }
  *report.add_overspends() = over;
}

void Charge(const std::string& budget, const v1::Divergence& divergence, uint64_t seed,
            v1::Report& report) {
  const auto allowed = report.comparison().budgets().find(budget);
  if (allowed == report.comparison().budgets().end() ||
      !IsFurther(divergence.relative_l2(), allowed->second))
    return;
  v1::Overspend over;
  over.set_budget(budget);
  over.set_allowed(allowed->second);
  over.set_relative_l2(divergence.relative_l2());
  over.set_side(report.sides(divergence.side()).backend());
  over.set_step(divergence.step());
  over.set_seed(seed);
  if (budget != kLogitsBudget) {
    over.set_layer(divergence.layer());
    over.set_tensor(divergence.tensor());
  }
  KeepFurthest(over, report);
}

}  // namespace

void ChargeBudgets(const v1::Divergence& divergence, bool is_logits, uint64_t seed,
                   v1::Report& report) {
  if (report.comparison().budgets().empty()) return;
  if (is_logits) Charge(kLogitsBudget, divergence, seed, report);
  if (!divergence.noise()) Charge(Name(divergence.phase()), divergence, seed, report);
}

void SettleBudgets(v1::Report& report) {
  for (const v1::Overspend& over : std::exchange(*report.mutable_overspends(), {}))
    KeepFurthest(over, report);
  for (int side = 0; side < report.sides_size(); ++side) {
    v1::Divergence logits;
    logits.set_side(side);
    for (const double relative_l2 : report.sides(side).logits_relative_l2()) {
      logits.set_relative_l2(relative_l2);
      Charge(kLogitsBudget, logits, report.seed(), report);
      logits.set_step(logits.step() + 1);
    }
  }
  for (const v1::Divergence& divergence : report.divergences())
    ChargeBudgets(divergence, /*is_logits=*/false, report.seed(), report);
}

absl::Status CheckBudgetsWereMeasured(const v1::Report& report) {
  const auto& budgets = report.comparison().budgets();
  if (budgets.empty()) return absl::OkStatus();
  if (report.sides_size() < 2) return absl::UnknownError("a budget needs a second side");
  std::set<std::pair<int, std::string>> measured;
  for (const v1::Divergence& divergence : report.divergences())
    measured.emplace(divergence.side(), Name(divergence.phase()));
  for (int side = 1; side < report.sides_size(); ++side) {
    if (!report.sides(side).logits_relative_l2().empty()) measured.emplace(side, kLogitsBudget);
    for (const auto& [budget, allowed] : std::map(budgets.begin(), budgets.end())) {
      if (measured.contains({side, budget})) continue;
      return absl::UnknownError(absl::StrCat(
          "the budget '", budget, "' could not be checked: ", report.sides(side).backend(),
          " and side 0 have no such tensor in common"));
    }
  }
  return absl::OkStatus();
}

}  // namespace zooparity
