#include "server/reports/text/diff_text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/reports/common/table.h"
#include "server/reports/text/run/library_text.h"
#include "server/reports/text/run/profile_text.h"

namespace zooparity {
namespace {

constexpr size_t kMostRows = 20;

std::vector<Row> RowsOf(const google::protobuf::RepeatedPtrField<v1::Change>& changes) {
  std::vector<Row> rows;
  for (const v1::Change& change : changes)
    rows.push_back({change.name(), change.before(), "->", change.after()});
  return rows;
}

std::string Section(const std::string& title, std::vector<Row> rows, const std::string& indent) {
  if (rows.empty()) return absl::StrCat(indent, title, ": the same\n");
  const size_t more = rows.size() - std::min(rows.size(), kMostRows);
  rows.resize(rows.size() - more);
  return absl::StrCat(indent, title, ":\n", Tabulate(rows, indent + "  "),
                      more > 0 ? absl::StrCat(indent, "  and ", more, " more\n") : "");
}

std::string StepTime(const v1::Side& side) {
  return side.step_seconds().empty() ? "-" : Milliseconds(std::ranges::min(side.step_seconds()));
}

std::string DescribeSide(const v1::SideDiff& diff) {
  const v1::Side &old = diff.before(), &now = diff.after();
  const std::string name = old.backend() == now.backend()
                               ? now.backend()
                               : absl::StrCat(old.backend(), " -> ", now.backend());
  const std::vector<Row> implementations =
      FoldChanges({diff.implementations().begin(), diff.implementations().end()});
  return absl::StrCat(
      "\n", Printable(name), "\n", Section("environment", RowsOf(diff.environment()), "  "),
      diff.common_results() == 0 ? "" : Section("implementations", implementations, "  "),
      "  bits: ", Printable(diff.bits()), "\n", Section("numbers", RowsOf(diff.numbers()), "  "),
      Section("findings", RowsOf(diff.findings()), "  "), "  step time: ", StepTime(old), " -> ",
      StepTime(now), "\n", DescribeSlowdowns(old, now));
}

}  // namespace

std::string DescribeDiff(const v1::RunDiff& diff) {
  const auto row = [](const char* label, const v1::RunDiff::End& end) {
    return Row{label, end.run_id(), end.headline().word(), end.headline().reason()};
  };
  std::string text = absl::StrCat(Tabulate({row("from", diff.before()), row("to", diff.after())}),
                                  "\n", Section("request", RowsOf(diff.request()), ""));
  for (const v1::SideDiff& side : diff.sides()) text += DescribeSide(side);
  return text;
}

}  // namespace zooparity
