#include "core/base/text_table.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"

namespace zooparity {
namespace {

// Text pasted from a web page or a document brings no-break and zero-width spaces.
absl::string_view Trim(absl::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text = absl::StripAsciiWhitespace(text);
    for (const absl::string_view space : {"\u00A0", "\u200B"}) {
      text = absl::StripSuffix(absl::StripPrefix(text, space), space);
    }
  }
  return text;
}

std::string Unquote(absl::string_view field) {
  if (field.size() < 2 || field.front() != '"' || field.back() != '"') {
    return static_cast<std::string>(field);
  }
  return absl::StrReplaceAll(Trim(field.substr(1, field.size() - 2)), {{"\"\"", "\""}});
}

// A tab if there is one, and otherwise whatever follows the row's first number.
char FindSeparator(absl::string_view line) {
  if (absl::StrContains(line, '\t')) return '\t';
  const size_t after_number = line.find_first_not_of("0123456789.\" ");
  if (after_number == line.npos) return ' ';
  return absl::StrContains(",;|", line[after_number]) ? line[after_number] : ' ';
}

// Only the last field is text, so it may hold any separator but a tab without being quoted.
std::vector<std::string> SplitRow(absl::string_view line) {
  const char separator = FindSeparator(line);
  while (!line.empty() && line.back() == separator) line = Trim(line.substr(0, line.size() - 1));
  std::vector<std::string> fields;
  while (!line.empty()) {
    const size_t end = std::min(line.find(separator), line.size());
    std::string field = Unquote(Trim(line.substr(0, end)));
    if (separator != '\t' && !ParseNumber(field)) {
      fields.push_back(Unquote(line));
      break;
    }
    fields.push_back(std::move(field));
    line.remove_prefix(std::min(end + 1, line.size()));
    if (separator != '\t') line = Trim(line);
  }
  return fields;
}

// A spreadsheet's errors, such as #N/A and #REF!, are no comments.
bool IsComment(absl::string_view line) {
  const absl::string_view first = line.substr(0, line.find_first_of("\t,;| "));
  return absl::StartsWith(first, "#") && first != "#N/A" && first.find_first_of("!?") == first.npos;
}

// A row with a mistyped number is not a heading: it must be refused, not dropped.
bool IsHeading(absl::string_view line) {
  for (const absl::string_view field : absl::StrSplit(line, absl::ByAnyChar("\t,;| "))) {
    if (ParseNumber(Unquote(Trim(field)))) return false;
  }
  return true;
}

// Two tabs in a row may line the columns up, or stand round a missing value. Dropping the empty
// field is safe only where the rows then come out equally wide.
class EmptyFieldRemover {
 public:
  absl::Status Apply(std::vector<std::string>& fields) {
    has_removed_ |= std::erase(fields, "") > 0;
    is_ragged_ |= width_ != 0 && fields.size() != width_;
    width_ = fields.size();
    if (has_removed_ && is_ragged_) return Refusal("a value is missing in this line or above it");
    return absl::OkStatus();
  }

 private:
  size_t width_ = 0;
  bool has_removed_ = false;
  bool is_ragged_ = false;
};

}  // namespace

absl::Status ReadTextTable(const File& file, RowVisitor visit) {
  ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  int64_t line_number = 0;
  bool has_rows = false;
  EmptyFieldRemover remover;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++line_number;
    line = Trim(line);
    if (IsComment(line) || (!has_rows && IsHeading(line))) continue;
    std::vector<std::string> fields = SplitRow(line);
    if (fields.empty()) continue;
    has_rows = true;
    absl::Status status = remover.Apply(fields);
    if (status.ok()) status = visit(line_number, fields);
    if (!status.ok()) return At(absl::StrCat(file.name(), ": line ", line_number), status);
  }
  if (!has_rows) return Refusal(file.name(), ": has no line that begins with a number");
  return absl::OkStatus();
}

std::optional<double> ParseNumber(absl::string_view field) {
  std::string text(field);
  if (const size_t comma = text.find(','); comma != text.npos) {
    const bool could_group_thousands =
        text.size() - comma == 4 && text.find_first_of("123456789") < comma;
    if (could_group_thousands) return std::nullopt;
    text[comma] = '.';
  }
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || !std::isfinite(number)) return std::nullopt;
  return number;
}

std::optional<int64_t> ParseWholeNumber(absl::string_view field) {
  const std::optional<double> number = ParseNumber(field);
  if (!number || *number < 0 || *number > 0x1p53 || *number != std::floor(*number)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*number);
}

}  // namespace zooparity
