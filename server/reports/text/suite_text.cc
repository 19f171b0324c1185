#include "server/reports/text/suite_text.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/names.h"
#include "server/engine/verdict/verdict.h"
#include "server/engine/verdict/wording.h"
#include "server/reports/common/cases.h"
#include "server/reports/text/run/finding_text.h"
#include "server/reports/text/run/observation_text.h"
#include "server/reports/text/run/summary.h"

namespace zooparity {
namespace {

constexpr int kMostFindings = 10;
constexpr int kMostKernels = 5;

std::string SortOf(v1::Novelty novelty) {
  constexpr std::array kWords = {"", "new", "existing", "fixed"};
  return kWords.at(novelty);
}

class Lines {
 public:
  template <typename... Pieces>
  void Add(const Pieces&... pieces) {
    absl::StrAppend(&text_, Printable(absl::StrCat(pieces...)), "\n");
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Each sort has its own limit, so that many of one kind hide none of another.
void DescribeFindings(const v1::CaseResult& result, bool with_details, Lines& lines) {
  std::map<std::string, int> counts;
  for (const v1::SortedFinding& sorted : result.findings()) {
    const v1::Finding& finding = sorted.finding();
    const bool is_fixed = sorted.novelty() == v1::NOVELTY_FIXED;
    const bool accepted = finding.has_known_as() && !is_fixed;
    std::string sort = SortOf(sorted.novelty());
    if (accepted) sort += sort.empty() ? "accepted" : ", accepted";
    if (sort.empty()) sort = "finding";
    if (++counts[sort] > kMostFindings) continue;
    lines.Add(sort, ": ", DescribePlace(finding, sorted.side()));
    if (accepted) {
      lines.Add("  known as ", finding.known_as().name(), ": ",
                absl::StrReplaceAll(absl::StripAsciiWhitespace(finding.known_as().reason()),
                                    {{"\n", " "}}));
    }
    if (!with_details || is_fixed) continue;
    lines.Add("  ", finding.wording().title());
    for (const std::string& line : DetailLines(finding.wording())) lines.Add("    ", line);
  }
  for (const auto& [sort, count] : counts) {
    if (count > kMostFindings)
      lines.Add(sort, ": ", count - kMostFindings, " more, which --json lists");
  }
}

void DescribeFallbacks(const v1::CaseResult& result, Lines& lines) {
  int count = 0;
  for (const v1::ReferenceKernel& kernel : result.reference_kernels()) {
    if (!kernel.fell_back() || ++count > kMostKernels) continue;
    lines.Add("note: ", kernel.layer(), ", ", Name(kernel.phase()), ", on ", kernel.side(),
              " fell back on a reference kernel (", kernel.implementation(), ")");
  }
  if (count > kMostKernels) lines.Add("note: so did ", count - kMostKernels, " more");
}

std::string VerdictOf(const v1::CaseResult& result, int side) {
  const std::string& backend = result.report().sides(side).backend();
  std::vector<bool> known;
  for (const v1::SortedFinding& sorted : result.findings()) {
    if (Involves(sorted.finding(), side) && sorted.novelty() != v1::NOVELTY_FIXED)
      known.push_back(sorted.finding().has_known_as());
  }
  if (std::ranges::count(known, false) > 0) return "FAIL";
  if (result.sides(side).incomplete() || result.outcome() == v1::OUTCOME_NO_VERDICT)
    return "no verdict";
  if (std::ranges::count(result.overspends(), backend, &v1::Overspend::side) > 0)
    return "over budget";
  return known.empty() ? "pass" : "accepted";
}

std::string RepeatsOf(const v1::Side& side) {
  switch (side.repeatability().stability()) {
    case v1::STABILITY_UNSPECIFIED:
      return "-";
    case v1::STABILITY_BITWISE_STABLE:
      return "same bits";
    case v1::STABILITY_NONDETERMINISTIC:
      return "bits vary";
    default:
      return absl::StrReplaceAll(Name(side.repeatability().stability()), {{"_", " "}});
  }
}

// Verdict, logits, gradients, share of a bound, repeats and step time.
Row FiguresOf(const v1::CaseResult& result, int index) {
  const v1::Side& side = result.report().sides(index);
  const v1::SideFigures& figures = result.sides(index);
  return {VerdictOf(result, index),
          side.logits_relative_l2().empty() ? "-" : Scientific(side.logits_relative_l2(0)),
          figures.has_gradients_relative_l2() ? Scientific(figures.gradients_relative_l2()) : "-",
          side.losses().empty() && !side.has_coverage()
              ? "-"
              : absl::StrFormat("%.2f", side.repeatability().worst_ratio()),
          RepeatsOf(side),
          side.step_seconds().empty()
              ? "-"
              : absl::StrFormat("%.1f", 1000 * std::ranges::min(side.step_seconds()))};
}

// Each cell becomes "ours / theirs".
void SetBeside(const v1::SuiteReport& against, const v1::CaseResult& result, int index,
               Row& figures) {
  const v1::CaseResult* const theirs = FindCase(against, result);
  const int side =
      theirs == nullptr ? -1 : FindSide(*theirs, result.report().sides(index).backend());
  const Row others = side < 0 ? Row(figures.size(), "-") : FiguresOf(*theirs, side);
  for (size_t i = 0; i < figures.size(); ++i) figures[i] += " / " + others[i];
}

}  // namespace

std::string TitleOf(const v1::CaseResult& result) {
  return Printable(absl::StrCat(result.name(), ", seed ", result.seed()));
}

std::string Headline(const v1::SuiteReport& report) {
  std::map<v1::Outcome, int, std::greater<>> outcomes;
  std::map<v1::Novelty, int> novelties;
  int observations = 0;
  for (const v1::CaseResult& result : report.cases()) {
    ++outcomes[result.outcome()];
    observations += result.report().observations_size();
    for (const v1::SortedFinding& sorted : result.findings()) ++novelties[sorted.novelty()];
  }
  novelties.erase(v1::NOVELTY_UNSPECIFIED);
  const auto tally = [](const auto& counts, const auto& word) {
    return absl::StrJoin(counts, ", ", [&](std::string* text, const auto& count) {
      absl::StrAppend(text, count.second, " ", word(count.first));
    });
  };
  const v1::Outcome shown =
      report.outcome() == v1::OUTCOME_TOLERATED ? v1::OUTCOME_PASS : report.outcome();
  return Printable(absl::StrCat(
      absl::AsciiStrToUpper(WordFor(shown)), ": ", report.suite(), ": ", tally(outcomes, WordFor),
      novelties.empty() ? "" : "; findings: " + tally(novelties, SortOf),
      observations == 0 ? "" : absl::StrCat("; observations: ", observations)));
}

std::string DescribeCase(const v1::CaseResult& result, bool with_details) {
  Lines lines;
  DescribeFindings(result, with_details, lines);
  if (result.outcome() == v1::OUTCOME_FAIL && !result.report().gap().empty() && with_details)
    lines.Add("not checked: ", result.report().gap());
  for (const v1::Overspend& over : result.overspends()) {
    lines.Add("over budget: ",
              over.layer().empty() ? "" : absl::StrCat(over.layer(), " ", over.tensor(), ", "),
              over.budget(),
              result.report().comparison().seeds() > 1 ? absl::StrCat(", seed ", over.seed()) : "",
              ", step ", over.step(), ", on ", over.side(), ": ", Scientific(over.relative_l2()),
              " apart, where ", Scientific(over.allowed()), " is allowed");
  }
  for (const std::string& line : ObservationLines(result.report()))
    lines.Add("observation: ", line);
  DescribeFallbacks(result, lines);
  if (with_details && result.outcome() != v1::OUTCOME_PASS && !result.command().empty()) {
    lines.Add("To repeat run ", result.report().run_id(), ":");
    lines.Add(result.command());
  }
  return lines.text();
}

std::string AnnounceCase(const v1::CaseResult& result) {
  const std::string word = WordFor(result.outcome());
  std::string text = absl::StrFormat(
      "%-11s %s", result.outcome() <= v1::OUTCOME_TOLERATED ? word : absl::AsciiStrToUpper(word),
      TitleOf(result));
  if (result.has_report())
    absl::StrAppendFormat(&text, " (%.1f s)", result.report().timings().total_seconds());
  if (result.outcome() != v1::OUTCOME_PASS) absl::StrAppend(&text, ": ", result.reason());
  const std::string details = "\n" + DescribeCase(result, /*with_details=*/true);
  return absl::StrCat(
      text, absl::StrReplaceAll(absl::StripSuffix(details, "\n"), {{"\n", "\n    "}}), "\n");
}

std::string DescribeGate(const v1::CaseResult& result, const v1::SuiteReport* baseline) {
  const std::string sorted = DescribeCase(result, /*with_details=*/false);
  if (baseline == nullptr) {
    const bool has_terms =
        !result.report().comparison().known_faults().empty() || !result.overspends().empty();
    return has_terms && !sorted.empty() ? "\n" + sorted : "";
  }
  if (FindCase(*baseline, result) == nullptr)
    return absl::StrCat("\nThe baseline has no run of ", Printable(result.name()), ".\n", sorted);
  return absl::StrCat("\nAgainst the baseline:\n",
                      sorted.empty() ? "nothing is new, and nothing is fixed\n" : sorted);
}

std::vector<std::string> NotesOn(const v1::SuiteReport& report) {
  std::vector<std::string> notes;
  for (const std::string& name : report.unused_known_faults())
    notes.push_back(Printable(absl::StrCat(
        "The known fault ", name, " did not occur; if it is fixed, take it out of the suite.")));
  return notes;
}

std::vector<Row> ResultRows(const v1::SuiteReport& report, const v1::SuiteReport* against) {
  std::vector<Row> rows = {
      {"model", "side", "verdict", "logits", "gradients", "of bound", "repeats", "step ms"}};
  const bool has_seeds = std::ranges::any_of(report.cases(), [&](const v1::CaseResult& result) {
    return result.seed() != report.cases(0).seed();
  });
  for (const v1::CaseResult& result : report.cases()) {
    const std::string name = has_seeds ? TitleOf(result) : result.name();
    if (!result.has_report()) rows.push_back({name, "-", WordFor(result.outcome())});
    for (int side = 0; side < result.sides_size(); ++side) {
      Row figures = FiguresOf(result, side);
      if (against != nullptr) SetBeside(*against, result, side, figures);
      figures.insert(figures.begin(), {name, result.report().sides(side).backend()});
      rows.push_back(std::move(figures));
    }
  }
  return rows;
}

std::vector<Row> MachineRows(const v1::SuiteReport& report, const v1::SuiteReport* against) {
  std::vector<Row> rows = {{"side", "ran on"}};
  const auto add = [&](const v1::SuiteReport& suite, const char* whose) {
    for (const v1::CaseResult& result : suite.cases()) {
      for (const v1::Side& side : result.report().sides()) {
        const Row row = {whose + side.backend(), RunsOn(side)};
        if (std::ranges::count(rows, row) == 0) rows.push_back(row);
      }
    }
  };
  add(report, against == nullptr ? "" : "ours: ");
  if (against != nullptr) add(*against, "theirs: ");
  return rows;
}

std::string DescribeSuite(const v1::SuiteReport& report) {
  std::string text;
  for (const v1::CaseResult& result : report.cases()) text += AnnounceCase(result);
  text += "\n";
  for (const std::string& note : NotesOn(report)) absl::StrAppend(&text, note, "\n");
  return absl::StrCat(text, Headline(report), "\n");
}

}  // namespace zooparity
