#include "server/reports/text/sweep_text.h"

#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "server/reports/common/repeat_command.h"
#include "server/reports/common/table.h"
#include "server/reports/text/run/summary.h"

namespace zooparity {
namespace {

constexpr int kMostShown = 5;

std::string Headline(const v1::SweepReport& report) {
  std::set<std::string> libraries;
  for (const v1::Side& side : report.sides()) {
    if (side.environment().contains("library")) libraries.insert(side.environment().at("library"));
  }
  return absl::StrFormat(
      "%s: %s\n%s, seed %d: %s operations, %d implementations, %d setting%s%s, %.0f s\n",
      VerdictWord(report.verdict()), Printable(report.reason()),
      report.model().empty() ? "drawn layers" : Printable(report.model()), report.seed(),
      Grouped(report.operations()), report.implementations_size(), report.sides_size(),
      report.sides_size() == 1 ? "" : "s",
      libraries.empty() ? "" : " of " + Printable(absl::StrJoin(libraries, " and ")),
      report.seconds());
}

std::string Scores(const v1::SweepReport& report) {
  if (report.implementations().empty()) return "";
  std::vector<Row> rows = {{"op", "phase", "implementation", "trials", "failed", "error / bound",
                            "relative error", "bits vary", "time / best"}};
  for (const v1::ImplementationScore& score : report.implementations()) {
    const bool passed_any = score.slowdown() > 0;
    rows.push_back({score.op(), Name(score.phase()), score.implementation(),
                    Grouped(score.trials()), Grouped(score.failures()),
                    passed_any ? absl::StrFormat("%.2f", score.worst_ratio()) : "-",
                    passed_any ? Scientific(score.worst_relative_error()) : "-",
                    Grouped(score.nondeterministic()),
                    passed_any ? absl::StrFormat("%.1f", score.slowdown()) : "-"});
  }
  return "\n" + Tabulate(rows);
}

std::string Trials(const v1::SweepReport& report) {
  std::vector<Row> rows = {
      {"layer", "phase", "side", "implementation", "verdict", "error / bound", "repeats", "ms"}};
  for (const v1::Trial& trial : report.trials()) {
    rows.push_back({trial.layer(), Name(trial.phase()), trial.side(),
                    trial.implementation() + (trial.is_default() ? " *" : ""),
                    Name(trial.verdict()), absl::StrFormat("%.3g", trial.worst_ratio()),
                    Name(trial.stability()), absl::StrFormat("%.3f", 1e3 * trial.seconds())});
  }
  return "\n" + Tabulate(rows) + "* the library's own choice\n";
}

std::string Listed(const std::string& title,
                   const google::protobuf::RepeatedPtrField<std::string>& lines) {
  std::string text = lines.empty() ? "" : "\n" + title + ":\n";
  for (int index = 0; index < std::min(lines.size(), kMostShown); ++index)
    absl::StrAppend(&text, "  ", Printable(lines[index]), "\n");
  return lines.size() > kMostShown ? text + "  and more, which --json lists\n" : text;
}

}  // namespace

std::string DescribeBug(const v1::Bug& bug) {
  const v1::Trial& trial = bug.trial();
  const v1::Finding& finding = bug.finding();
  std::string text =
      Printable(absl::StrCat(
          finding.wording().kind(), ": ", trial.op(), ", ", Name(trial.phase()), ", ",
          trial.implementation().empty() ? "while it was prepared" : trial.implementation(),
          ", on ", trial.side())) +
      "\n";
  const auto add = [&](const auto&... pieces) {
    absl::StrAppend(&text, "  ", Printable(absl::StrCat(pieces...)), "\n");
  };
  add(trial.operation());
  for (const std::string& clause : finding.wording().evidence()) add(clause);
  if (bug.failures() > 1)
    add("in ", bug.failures(), " trials, on ", bug.sides_size(),
        bug.sides_size() == 1 ? " setting" : " settings");
  if (!finding.library_command().empty()) add(finding.library_command());
  if (bug.reproducer().empty()) return text;
  // A replay loads no library that only its file names, so the command must give the side.
  const bool names_library = absl::StrContains(trial.side(), "library=");
  add("zooparity replay ", ShellWord(bug.reproducer()),
      names_library ? " --backend " + ShellWord(trial.side()) : "",
      names_library && !trial.implementation().empty()
          ? " --implementation " + ShellWord(trial.implementation())
          : "");
  return text;
}

std::string Summarize(const v1::SweepReport& report, bool in_full) {
  std::string text = Headline(report);
  for (const v1::Bug& bug : report.bugs()) absl::StrAppend(&text, "\n", DescribeBug(bug));
  const bool is_drawn = report.model().empty();
  return absl::StrCat(
      text, in_full || !is_drawn ? Scores(report) : "", in_full && !is_drawn ? Trials(report) : "",
      Listed("Without a verdict", report.gaps()), Listed("Not available", report.unavailable()));
}

}  // namespace zooparity
