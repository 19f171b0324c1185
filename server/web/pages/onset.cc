#include "server/web/pages/onset.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "server/engine/verdict/known_faults.h"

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

Faults FaultsIn(const v1::Report& report) {
  Faults faults;
  for (const v1::Finding& finding : report.findings()) {
    Fault& fault = faults[absl::StrCat(finding.side(), " ", finding.phase(), " ", finding.kind(),
                                       " ", finding.layer())];
    fault.relative_error = std::max(fault.relative_error, finding.relative_error());
    fault.is_tolerated &= IsTolerated(finding);
  }
  return faults;
}

bool SharesFault(const Faults& failed, const Faults& other) {
  constexpr double kNoise = 1.1;
  return std::ranges::any_of(failed, [&](const Faults::value_type& entry) {
    const auto& [place, fault] = entry;
    return !fault.is_tolerated && other.contains(place) &&
           fault.relative_error <= kNoise * other.at(place).relative_error;
  });
}

std::string CommitOf(const v1::Run& run) {
  const auto& labels = run.comparison().labels();
  return labels.contains("commit") ? labels.at("commit") : "";
}

void OrderByCommit(std::vector<v1::Run>& runs) {
  std::map<std::string, size_t> first_runs;
  std::multimap<size_t, v1::Run> ordered;
  for (size_t index = 0; index < runs.size(); ++index) {
    const std::string commit = CommitOf(runs[index]);
    const size_t place = commit.empty() ? index : first_runs.emplace(commit, index).first->second;
    ordered.emplace(place, std::move(runs[index]));
  }
  runs.clear();
  for (auto& [place, run] : ordered) runs.push_back(std::move(run));
}

std::optional<Onset> OnsetOfGate(const std::vector<v1::Run>& history, v1::Gate gate,
                                 const SharesFaultWith& shares_fault) {
  const auto has_gate = [&](const v1::Run& run) { return run.gate() == gate; };
  const auto latest = std::find_if(history.rbegin(), history.rend(), has_gate);
  if (latest == history.rend()) return std::nullopt;
  const auto is_bad = [&](const v1::Run& run) {
    return has_gate(run) || (gate == v1::GATE_FAILED && run.gate() != v1::GATE_NO_VERDICT &&
                             run.verdict() == v1::VERDICT_FAIL && shares_fault(*latest, run));
  };
  // A failure hides whether the budget was kept.
  const auto is_good = [&](const v1::Run& run) {
    const bool could_show = run.gate() == v1::GATE_PASSED || run.gate() == v1::GATE_TOLERATED ||
                            (run.gate() == v1::GATE_OVER_BUDGET && gate == v1::GATE_FAILED);
    return could_show && !is_bad(run);
  };
  const auto good = std::find_if(latest, history.rend(), is_good);
  const auto first = std::find_if(good.base(), history.end(), is_bad);
  const auto end = std::find_if(first, history.end(), is_good);
  const auto index = [&](auto run) { return static_cast<int>(run - history.begin()); };

  Onset onset{.first = index(first)};
  if (end != history.end()) onset.end = index(end);
  if (good == history.rend()) return onset;
  onset.last_good = index(good.base()) - 1;
  onset.blind_runs = static_cast<int>(first - good.base());
  onset.earlier_runs = static_cast<int>(std::count_if(good, history.rend(), has_gate));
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
