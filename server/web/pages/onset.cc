#include "server/web/pages/onset.h"

#include <algorithm>
#include <cmath>

namespace zooparity {

RunFigures FiguresIn(const v1::Report& report) {
  RunFigures figures;
  auto& [logits, ratios] = figures;
  for (int index = 0; index < report.sides_size(); ++index) {
    const v1::Side& side = report.sides(index);
    if (side.steps() == 0) continue;
    if (!side.logits_relative_l2().empty()) logits[index] = side.logits_relative_l2(0);
    ratios[index] = side.repeatability().worst_ratio();
  }
  return figures;
}

std::optional<Onset> OnsetOfGate(const std::vector<v1::Run>& history, v1::Gate gate) {
  const auto is_bad = [&](const v1::Run& run) { return run.gate() == gate; };
  // A failure hides whether the budget was kept.
  const auto is_good = [&](const v1::Run& run) {
    return run.gate() == v1::GATE_PASSED || run.gate() == v1::GATE_TOLERATED ||
           (run.gate() == v1::GATE_OVER_BUDGET && gate == v1::GATE_FAILED);
  };
  const auto latest = std::find_if(history.rbegin(), history.rend(), is_bad);
  if (latest == history.rend()) return std::nullopt;
  const auto good = std::find_if(latest, history.rend(), is_good);
  const auto first = std::find_if(good.base(), history.end(), is_bad);
  const auto end = std::find_if(first, history.end(), is_good);
  const auto index = [&](auto run) { return static_cast<int>(run - history.begin()); };

  Onset onset{.first = index(first)};
  if (end != history.end()) onset.end = index(end);
  if (good == history.rend()) return onset;
  onset.last_good = index(good.base()) - 1;
  onset.blind_runs = static_cast<int>(first - good.base());
  onset.earlier_runs = static_cast<int>(std::count_if(good, history.rend(), is_bad));
  return onset;
}

std::optional<Onset> OnsetOfDrift(const std::vector<std::optional<double>>& values,
                                  const DriftRule& rule) {
  constexpr int kReferenceRuns = 10;
  std::vector<int> known;
  for (int run = 0; run < std::ssize(values); ++run) {
    if (values[run] && std::isfinite(*values[run])) known.push_back(run);
  }
  const auto value = [&](int place) { return *values[known[place]]; };
  const int last = static_cast<int>(known.size()) - 1;
  for (int end = last; end > 0; --end) {
    double reference = 0;
    for (int place = std::max(0, end - kReferenceRuns); place < end; ++place)
      reference = std::max(reference, value(place));
    const double limit = std::max(rule.floor, rule.factor * reference);
    if (value(last) <= limit) continue;
    int first = end;
    while (value(first) <= limit) ++first;
    return Onset{.last_good = known[first - 1],
                 .first = known[first],
                 .blind_runs = known[first] - known[first - 1] - 1};
  }
  return std::nullopt;
}

}  // namespace zooparity
