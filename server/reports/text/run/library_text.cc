#include "server/reports/text/run/library_text.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"

namespace zooparity {

std::vector<Row> FoldChanges(const std::vector<v1::ImplementationChange>& changes) {
  std::vector<Row> rows;
  std::map<Row, std::vector<std::string>> layers;
  for (const v1::ImplementationChange& change : changes) {
    const Row row = {absl::StrCat(change.op(), ", ", Name(change.phase())),
                     change.baseline_implementation(), "->", change.implementation()};
    std::vector<std::string>& changed = layers[row];
    if (changed.empty()) rows.push_back(row);
    if (changed.empty() || changed.back() != change.layer()) changed.push_back(change.layer());
  }
  for (Row& row : rows) {
    const std::vector<std::string>& changed = layers[row];
    row.push_back(
        absl::StrCat("in ", changed.front(),
                     changed.size() > 1 ? absl::StrCat(" and ", changed.size() - 1, " more") : ""));
  }
  return rows;
}

std::string DescribeLibraries(const v1::Report& report) {
  constexpr size_t kDigitsShown = 16;
  std::vector<Row> builds;
  std::string changes;
  for (int index = 0; index < report.sides_size(); ++index) {
    const v1::Side& side = report.sides(index);
    const auto& facts = side.environment();
    if (!facts.contains("library_file") || !facts.contains("library_sha256")) continue;
    const std::string& files = facts.at("library_file");
    builds.push_back({absl::StrCat("side ", index), files.substr(0, files.find(", ")),
                      "sha256 " + facts.at("library_sha256").substr(0, kDigitsShown)});
    if (side.implementation_changes().empty()) continue;
    absl::StrAppend(&changes, "\nImplementations that changed from side 0 to side ", index, ":\n",
                    Tabulate(FoldChanges({side.implementation_changes().begin(),
                                          side.implementation_changes().end()}),
                             "  "));
  }
  return builds.empty() ? "" : "\n" + Tabulate(builds) + changes;
}

}  // namespace zooparity
