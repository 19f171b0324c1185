#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "server/reports/common/table.h"
#include "server/web/pages/history_chart.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

// A failure is followed back through so many runs of the case. Only the runs that are shown have
// their reports read.
constexpr int kMostSearched = 2000, kMostShown = 60;

// Runs can be compared only if they agree in this.
std::string SeriesOf(const v1::Run& run) {
  return absl::StrCat("seed ", run.comparison().seed(),
                      run.comparison().mode() == v1::MODE_INFERENCE ? ", inference: " : ": ",
                      absl::StrJoin(run.comparison().backends(), ", "));
}

// `runs` are newest first.
View TabsOf(const std::vector<v1::Run>& runs, const std::string& current) {
  constexpr size_t kMostTabs = 12;
  View tabs = View::array();
  std::set<std::string> seen;
  for (const v1::Run& run : runs) {
    const std::string series = SeriesOf(run);
    if (!seen.insert(series).second || (tabs.size() >= kMostTabs && series != current)) continue;
    tabs.push_back({{"text", series},
                    {"link", absl::StrCat("../", run.run_id(), "/history")},
                    {"is_current", series == current},
                    {"badge", BadgeOf(run)}});
  }
  return tabs;
}

View OnsetView(const std::string& what, const Onset& onset, const std::vector<v1::Run>& history) {
  const auto count = [](int runs) { return runs > 0 ? View(runs) : View(); };
  const v1::Run& first = history[onset.first];
  View view = {{"what", what},
               {"first", SummaryOf(first)},
               {"detail", first.reason()},
               {"style", onset.end ? "past" : "fail"},
               {"end", onset.end ? SummaryOf(history[*onset.end]) : View()},
               {"blind_runs", count(onset.blind_runs)},
               {"earlier_runs", count(onset.earlier_runs)}};
  if (!onset.last_good) return view;
  const v1::Run& good = history[*onset.last_good];
  view["last_good"] = SummaryOf(good);
  view["diff"] = DiffLink(good.run_id(), first.run_id());
  view["is_same_commit"] = !CommitOf(first).empty() && CommitOf(first) == CommitOf(good);
  return view;
}

// For a series that has no good run, as when a new side or library came with the failure. `runs`
// are newest first.
void AddPassOfOtherSeries(const std::vector<v1::Run>& runs, const v1::Run& first, View& onset) {
  const auto earlier = std::ranges::find(runs, first.run_id(), &v1::Run::run_id);
  const auto pass = std::ranges::find(earlier, runs.end(), v1::GATE_PASSED, &v1::Run::gate);
  if (pass == runs.end()) return;
  onset["other_pass"] = {{"series", SeriesOf(*pass)},
                         {"link", DiffLink(pass->run_id(), first.run_id())}};
}

// `figures` are those of `history`.
void AddDrifts(const std::vector<v1::Run>& history, const std::vector<RunFigures>& figures,
               View& onsets) {
  const v1::Comparison& request = history.back().comparison();
  for (size_t rule = 0; rule < kDriftRules.size(); ++rule) {
    for (int side = 0; side < request.backends_size(); ++side) {
      std::vector<std::optional<double>> values(history.size());
      for (size_t run = 0; run < history.size(); ++run) {
        const bool is_healthy = history[run].verdict() == v1::VERDICT_PASS &&
                                history[run].gate() != v1::GATE_NO_VERDICT;
        if (is_healthy && figures[run][rule].contains(side))
          values[run] = figures[run][rule].at(side);
      }
      const std::optional<Onset> onset = OnsetOfDrift(values, kDriftRules[rule]);
      if (!onset) continue;
      View view = OnsetView("First drifted", *onset, history);
      view["style"] = "warning";
      view["detail"] = absl::StrCat("On ", request.backends(side), ", the ", kDriftRules[rule].name,
                                    " went from ", Scientific(*values[*onset->last_good]), " to ",
                                    Scientific(*values[onset->first]),
                                    ". Every result is still within its bound.");
      onsets.push_back(std::move(view));
    }
  }
}

// The largest of any side, or empty.
std::string WorstOf(const std::map<int, double>& by_side) {
  double worst = 0;
  for (const auto& [side, value] : by_side) {
    if (std::isnan(value) || value > worst) worst = value;
  }
  return by_side.empty() ? "" : Scientific(worst);
}

// `figures` are those of `shown`.
void AddRuns(const std::vector<v1::Run>& shown, const std::vector<RunFigures>& figures,
             View& view) {
  std::string previous;
  for (size_t run = 0; run < shown.size(); ++run) {
    View row = SummaryOf(shown[run]);
    for (const auto& by_side : figures[run]) row["figures"].push_back(WorstOf(by_side));
    const bool has_report = shown[run].state() == v1::RUN_STATE_FINISHED;
    row["diff"] = has_report && !previous.empty() ? DiffLink(previous, shown[run].run_id()) : "";
    if (has_report) previous = shown[run].run_id();
    view["oldest_first"].push_back(std::move(row));
  }
  view["newest_first"] =
      std::vector<View>(view["oldest_first"].rbegin(), view["oldest_first"].rend());
  for (size_t rule = 0; rule < kDriftRules.size(); ++rule) {
    if (View chart = ChartOf(figures, rule); !chart.is_null())
      view["charts"].push_back(std::move(chart));
  }
  const auto& sides = shown.back().comparison().backends();
  for (int side = 0; side < sides.size(); ++side)
    view["legend"].push_back({{"index", side}, {"text", sides[side]}});
}

}  // namespace

Pages::Digest Pages::DigestOfRun(const v1::Run& run) {
  constexpr size_t kMostKept = 20'000;
  std::unique_lock lock(digests_mutex_);
  if (const auto found = digests_.find(run.run_id()); found != digests_.end()) return found->second;
  lock.unlock();
  const absl::StatusOr<v1::Report> report = api_.runs().GetReport(run.run_id());
  if (!report.ok()) return {};
  lock.lock();
  if (digests_.size() == kMostKept) digests_.erase(digests_.begin());
  return digests_[run.run_id()] = {FiguresIn(*report), FaultsIn(*report)};
}

absl::StatusOr<Response> Pages::History(const Request& request, const std::string& run_id) {
  ASSIGN_OR_RETURN(const v1::Run named, api_.runs().Get(run_id));
  const v1::Comparison& comparison = named.comparison();
  if (comparison.suite().empty())
    return absl::NotFoundError("that run is no case of a suite, so it has no history");
  ASSIGN_OR_RETURN(std::vector<v1::Run> runs,
                   api_.RunsOfCase(comparison.suite(), comparison.case_name(), kMostSearched));
  std::ranges::reverse(runs);
  OrderByCommit(runs);
  std::ranges::reverse(runs);
  View view = {{"title", absl::StrCat(comparison.case_name(), " over time")},
               {"suite", comparison.suite()},
               {"case", comparison.case_name()},
               {"is_untracked", !named.tracked()},
               {"has_runs", !runs.empty()},
               {"branches", absl::StrJoin(api_.policy().main_branches, " or ")}};
  if (runs.empty()) return RenderPage("history.html", std::move(view), request);

  std::string series = SeriesOf(named);
  if (std::ranges::count(runs, series, SeriesOf) == 0) series = SeriesOf(runs.front());
  view["tabs"] = TabsOf(runs, series);
  std::vector<v1::Run> history(runs.rbegin(), runs.rend());
  std::erase_if(history, [&](const v1::Run& run) { return SeriesOf(run) != series; });
  view["latest"] = SummaryOf(history.back());
  view["searched"] = history.size();
  View& onsets = view["onsets"] = View::array();
  const auto shares_fault = [this](const v1::Run& failed, const v1::Run& tolerated) {
    return SharesFault(DigestOfRun(failed).faults, DigestOfRun(tolerated).faults);
  };
  for (const auto& [gate, what] :
       {std::pair(v1::GATE_FAILED, "First failed"), {v1::GATE_OVER_BUDGET, "First over budget"}}) {
    const std::optional<Onset> onset = OnsetOfGate(history, gate, shares_fault);
    if (!onset) continue;
    onsets.push_back(OnsetView(what, *onset, history));
    if (!onset->last_good) AddPassOfOtherSeries(runs, history[onset->first], onsets.back());
  }

  history.erase(history.begin(),
                history.end() - std::min<int64_t>(kMostShown, std::ssize(history)));
  std::vector<RunFigures> figures;
  figures.reserve(history.size());
  for (const v1::Run& run : history) figures.push_back(DigestOfRun(run).figures);
  AddDrifts(history, figures, onsets);
  AddRuns(history, figures, view);
  return RenderPage("history.html", std::move(view), request);
}

}  // namespace zooparity
