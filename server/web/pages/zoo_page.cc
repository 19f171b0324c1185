#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "models/zoo/zoo.h"
#include "server/web/pages/pages.h"
#include "server/web/pages/view_parts.h"

namespace zooparity {
namespace {

// The standings of one model on one side, newest first.
using Cell = std::vector<const Standing*>;

// Tracked cases stand side by side, so the worst counts. An ad-hoc run replaces those before it.
View CellOf(const Cell& cell, bool tracked) {
  if (cell.empty()) return {{"id", ""}};
  const Standing& shown =
      tracked ? **std::ranges::max_element(cell, {}, &Standing::status) : *cell.front();
  return {{"id", shown.run_id},
          {"badge", BadgeOf(shown.status)},
          {"when", TimeOf(shown.ended)},
          {"has_unchecked",
           tracked ? std::ranges::any_of(cell, &Standing::has_unchecked) : shown.has_unchecked},
          {"worst_of", tracked && cell.size() > 1 ? View(cell.size()) : View()}};
}

// Those of the zoo in its order, and then the users' own.
std::vector<std::string> ModelsInOrder(const std::vector<Standing>& standings) {
  std::set<std::string> own;
  for (const Standing& standing : standings) own.insert(standing.model);
  std::vector<std::string> models;
  for (const ZooModel& model : Zoo()) {
    models.push_back(model.name);
    own.erase(model.name);
  }
  models.insert(models.end(), own.begin(), own.end());
  return models;
}

}  // namespace

absl::StatusOr<Response> Pages::Zoo(const Request& request) {
  std::vector<Standing> standings = metrics_.Standings(/*tracked=*/true);
  const std::string suite = request.query.Get("suite"), runs = request.query.Get("runs");
  const bool tracked = runs == "tracked" || !suite.empty() || (runs.empty() && !standings.empty());
  View view = {
      {"title", "The zoo"}, {"at_zoo", true}, {"is_tracked", tracked}, {"poll_ms", kIdlePollMs}};
  view["tabs"].push_back({{"text", "All tracked suites"},
                          {"link", "?runs=tracked"},
                          {"is_current", tracked && suite.empty()}});
  std::set<std::string> suites;
  for (const Standing& standing : standings) suites.insert(standing.suite);
  for (const std::string& name : suites) {
    view["tabs"].push_back({{"text", name},
                            {"link", "?" + UrlFields{{{"suite", name}}}.Encode()},
                            {"is_current", name == suite}});
  }
  view["tabs"].push_back(
      {{"text", "Ad-hoc runs"}, {"link", "?runs=ad-hoc"}, {"is_current", !tracked}});
  if (!tracked) standings = metrics_.Standings(/*tracked=*/false);
  std::erase_if(standings,
                [&](const Standing& each) { return !suite.empty() && each.suite != suite; });

  std::map<std::string, std::map<std::string, Cell>> cells;
  std::set<std::string> sides;
  for (const Standing& standing : standings) {
    cells[standing.model][standing.side].push_back(&standing);
    sides.insert(standing.side);
  }
  view["sides"] = sides;
  view["has_rows"] = !cells.empty();
  for (const std::string& model : ModelsInOrder(standings)) {
    View row = {{"model", model}, {"query", UrlFields{{{"model", model}}}.Encode()}};
    const bool has_run = cells.contains(model);
    if (has_run) {
      for (const std::string& side : sides)
        row["cells"].push_back(CellOf(cells[model][side], tracked));
    }
    view[has_run ? "rows" : "not_run"].push_back(std::move(row));
  }
  view["has_not_run"] = view.contains("not_run");
  return RenderPage("zoo.html", std::move(view), request);
}

}  // namespace zooparity
