#include "server/reports/ci/markdown.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "server/reports/common/cases.h"
#include "server/reports/text/suite_text.h"

namespace zooparity {
namespace {

// GitHub shows at most 1 MiB of a job's summary.
constexpr size_t kMostBytesOfDetails = 500'000;

// Longer than any run of backticks in `text`.
std::string FenceFor(const std::string& text, size_t shortest) {
  std::string fence(shortest, '`');
  while (text.find(fence) != std::string::npos) fence += '`';
  return fence;
}

// As it is if nothing in it could be markup, a link or a mention, and otherwise as code.
std::string Inline(const std::string& raw) {
  std::string text = Printable(raw);
  bool is_plain = text.find("www.") == std::string::npos && text.find("//") == std::string::npos;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool within_word =
        i > 0 && absl::ascii_isalnum(text[i - 1]) && absl::ascii_isalnum(text[i + 1]);
    const absl::string_view harmless = within_word ? " ,.;:=/+-()_" : " ,.;:=/+-()";
    is_plain &= absl::ascii_isalnum(text[i]) || harmless.find(text[i]) != absl::string_view::npos;
  }
  if (is_plain) return text;
  const std::string fence = FenceFor(text, 1);
  return absl::StrCat(fence, " ", text, " ", fence);
}

std::string Table(std::vector<Row> rows) {
  rows.insert(rows.begin() + 1, Row(rows.front().size(), "---"));
  std::string text = "\n";
  for (Row& row : rows) {
    row.resize(rows.front().size());
    for (const std::string& cell : row)
      absl::StrAppend(&text, "| ", absl::StrReplaceAll(Inline(cell), {{"|", "\\|"}}), " ");
    text += "|\n";
  }
  return text;
}

std::string Details(const v1::SuiteReport& report) {
  std::vector<const v1::CaseResult*> worst_first;
  for (const v1::CaseResult& result : report.cases()) worst_first.push_back(&result);
  std::ranges::stable_sort(worst_first, std::greater(), &v1::CaseResult::outcome);
  std::string text;
  for (const v1::CaseResult* result : worst_first) {
    std::string details = DescribeCase(*result, /*with_details=*/true);
    if (result->outcome() != v1::OUTCOME_PASS) details.insert(0, result->reason() + "\n");
    if (details.empty()) continue;
    if (text.size() > kMostBytesOfDetails)
      return text + "\nThe other cases are in the JSON file.\n";
    const std::string fence = FenceFor(details, 3);
    absl::StrAppend(&text, "\n### ", Inline(TitleOf(*result)), ": ", WordFor(result->outcome()),
                    "\n\n");
    absl::StrAppend(&text, fence, "text\n", details, fence, "\n");
  }
  return text;
}

}  // namespace

std::string MarkdownOf(const v1::SuiteReport& report, const v1::SuiteReport* against) {
  std::string text = absl::StrCat("## ", Inline(Headline(report)), "\n");
  const std::map<std::string, std::string> labels(report.labels().begin(), report.labels().end());
  if (!labels.empty())
    absl::StrAppend(
        &text, "\nLabels: ", Inline(absl::StrJoin(labels, ", ", absl::PairFormatter("="))), "\n");
  for (const std::string& note : NotesOn(report)) absl::StrAppend(&text, "\n", Inline(note), "\n");
  return absl::StrCat(text, Details(report), Table(ResultRows(report, against)),
                      Table(MachineRows(report, against)));
}

}  // namespace zooparity
