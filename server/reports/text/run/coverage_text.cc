#include "server/reports/text/run/coverage_text.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "server/engine/verdict/verdict.h"
#include "server/reports/common/table.h"

namespace zooparity {
namespace {

constexpr const char* kListed = " (allowed by --unchecked)";

void AddLinesOnCompiledCode(const v1::Side& side, std::vector<std::string>& lines) {
  constexpr int kMostGraphs = 4;
  int index = 0;
  for (const v1::CompiledGraph& graph : side.compiled()) {
    const std::string& because = graph.judged_whole_because();
    if (++index > kMostGraphs && because.empty()) continue;
    lines.push_back(absl::StrCat(
        "compiled by ", graph.compiler(), ": a graph in ", graph.layer(),
        graph.source().empty() ? "" : " from ", graph.source(),
        graph.calls() > 1 ? absl::StrCat(", called ", graph.calls(), " times") : "",
        because.empty() ? absl::StrCat("; kernels judged one by one: ", graph.kernels())
                        : "; it is judged as a whole, because " + because));
  }
  if (index > kMostGraphs) lines.push_back(absl::StrCat("compiled graphs in all: ", index));
}

std::vector<std::string> LinesOn(const v1::Side& side) {
  std::vector<std::string> lines;
  const v1::Coverage& coverage = side.coverage();
  if (coverage.operations() > 0 && side.environment().contains(kFrameworkFact)) {
    lines.push_back(absl::StrCat("audited ", coverage.audited_operations(), " of ",
                                 coverage.operations(), " operations, and ",
                                 PercentRoundedDown(coverage.arithmetic_share()),
                                 " of the arithmetic"));
  }
  for (const v1::Coverage::Unchecked& unchecked : coverage.unchecked())
    lines.push_back(
        absl::StrCat("unchecked: ", unchecked.operations(), " of ", unchecked.op(),
                     ", the first in ", unchecked.first_layer(),
                     unchecked.reason().empty() ? "" : ", because " + unchecked.reason(),
                     unchecked.listed() ? kListed : ""));

  AddLinesOnCompiledCode(side, lines);

  const v1::Unrecorded& unrecorded = side.unrecorded();
  if (unrecorded.likeness() == v1::LIKENESS_SAME_BITS)
    lines.emplace_back("without recording it gives the same bits");
  if (unrecorded.likeness() == v1::LIKENESS_WITHIN_ROUNDING)
    lines.push_back(absl::StrFormat("without recording it is the same but for rounding (%.1e)",
                                    unrecorded.relative_l2()));

  if (const int64_t alike =
          std::ranges::count(side.reruns(), v1::LIKENESS_WITHIN_ROUNDING, &v1::Rerun::likeness);
      alike > 0)
    lines.push_back(
        absl::StrCat("modules with other or hidden operations that agree when run alone: ", alike));
  for (const v1::Rerun& rerun : side.reruns()) {
    if (!rerun.reason().empty())
      lines.push_back(absl::StrCat(rerun.layer(), " could not be compared alone: ", rerun.reason(),
                                   rerun.listed() ? kListed : ""));
  }
  return lines;
}

}  // namespace

std::string DescribeCoverage(const v1::Report& report) {
  std::vector<Row> rows;
  for (int index = 0; index < report.sides_size(); ++index) {
    std::string label = absl::StrCat("side ", index);
    for (const std::string& line : LinesOn(report.sides(index)))
      rows.push_back({std::exchange(label, ""), line});
  }
  return rows.empty() ? "" : "\n" + Tabulate(rows);
}

}  // namespace zooparity
