#include "core/program/formula.h"

#include <charconv>
#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace zooparity {
namespace {

std::optional<Word> ParseWord(absl::string_view text, int inputs) {
  using enum Word::Kind;
  if (const std::optional<Word> function = FindFunction(text)) return function;
  const bool is_input = absl::ConsumePrefix(&text, "x");
  Word word{is_input ? kInput : kNumber};
  const bool is_valid =
      is_input ? absl::SimpleAtoi(text, &word.input) && word.input >= 0 && word.input < inputs
               : absl::SimpleAtod(text, &word.number);
  return is_valid ? std::optional(word) : std::nullopt;
}

}  // namespace

std::optional<Word> FindFunction(absl::string_view text) {
  using enum Word::Kind;
  static const auto* const functions = new std::map<absl::string_view, Word>{
      {"+", {kAdd, 2}},          {"-", {kSubtract, 2}}, {"*", {kMultiply, 2}}, {"/", {kDivide, 2}},
      {"pow", {kPow, 2}},        {"max", {kMax, 2}},    {"min", {kMin, 2}},    {"<", {kLess, 2}},
      {"<=", {kLessOrEqual, 2}}, {"==", {kEqual, 2}},   {"neg", {kNegate, 1}}, {"abs", {kAbs, 1}},
      {"sqrt", {kSqrt, 1}},      {"exp", {kExp, 1}},    {"log", {kLog, 1}},    {"erf", {kErf, 1}},
      {"sin", {kSin, 1}},        {"cos", {kCos, 1}},    {"where", {kWhere, 3}}};
  return functions->contains(text) ? std::optional(functions->at(text)) : std::nullopt;
}

std::string NumberWord(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

absl::StatusOr<Formula> ParseFormula(absl::string_view text, int inputs) {
  absl::Status malformed = absl::InvalidArgumentError("the formula is malformed");
  Formula formula;
  int depth = 0;
  for (const absl::string_view each : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    const std::optional<Word> word = ParseWord(each, inputs);
    if (!word || word->arity > depth || formula.size() == kMostWords) return malformed;
    depth += 1 - word->arity;
    formula.push_back(*word);
  }
  if (depth != 1) return malformed;
  return formula;
}

}  // namespace zooparity
