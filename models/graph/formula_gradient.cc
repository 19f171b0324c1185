#include "models/graph/formula_gradient.h"

#include <numbers>
#include <span>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/program/formula.h"

namespace zooparity {
namespace {

// A part of the formula, and its slope times the result's gradient. Both are in postfix, and a
// slope of 0 is empty.
struct Term {
  std::string value, slope;

  std::string SlopeOrZero() const { return slope.empty() ? "0" : slope; }
};

std::string Words(std::initializer_list<absl::string_view> words) {
  return absl::StrJoin(words, " ");
}

std::string Times(const Term& term, const std::string& factor) {
  return term.slope.empty() ? "" : Words({term.slope, factor, "*"});
}

std::string Plus(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : Words({a, b, "+"});
}

std::string Negated(const std::string& slope) { return slope.empty() ? "" : slope + " neg"; }

std::string OfPower(const Term& base, const Term& exponent) {
  double number = 0;
  const bool is_number = absl::SimpleAtod(exponent.value, &number);
  if (is_number && number == 0) return "";
  const std::string less_one = is_number ? NumberWord(number - 1) : exponent.value + " 1 -";
  // As in PyTorch, a power of 0 does not move with its exponent.
  const std::string logarithm = Words({base.value, "0 == 0", base.value, "log where"});
  return Plus(Times(base, Words({exponent.value, base.value, less_one, "pow *"})),
              Times(exponent, Words({base.value, exponent.value, "pow", logarithm, "*"})));
}

// `a` wins where `a_wins` holds.
std::string OfChoice(const Term& a, const Term& b, const std::string& a_wins) {
  return Words({a.value, b.value, "==", Plus(a.slope, b.slope), "0.5 *", a_wins, a.SlopeOrZero(),
                b.SlopeOrZero(), "where where"});
}

// Some operand has a slope.
std::string SlopeOf(Word::Kind kind, std::span<const Term> operands) {
  const Term &a = operands.front(), &b = operands.back();
  switch (kind) {
    using enum Word::Kind;
    case kAdd:
      return Plus(a.slope, b.slope);
    case kSubtract:
      return Plus(a.slope, Negated(b.slope));
    case kMultiply:
      return Plus(Times(a, b.value), Times(b, a.value));
    case kDivide:
      return Words(
          {Plus(a.slope, Negated(Times(b, Words({a.value, b.value, "/"})))), b.value, "/"});
    case kPow:
      return OfPower(a, b);
    case kMax:
      return OfChoice(a, b, Words({b.value, a.value, "<"}));
    case kMin:
      return OfChoice(a, b, Words({a.value, b.value, "<"}));
    case kNegate:
      return Negated(a.slope);
    case kAbs:
      return Times(a, Words({"0", a.value, "<", a.value, "0 < -"}));
    case kSqrt:
      return Words({a.slope, a.value, "sqrt 2 * /"});
    case kExp:
      return Times(a, a.value + " exp");
    case kLog:
      return Words({a.slope, a.value, "/"});
    case kErf:
      return Times(
          a, Words({a.value, a.value, "* neg exp", NumberWord(2 * std::numbers::inv_sqrtpi), "*"}));
    case kSin:
      return Times(a, a.value + " cos");
    case kCos:
      return Negated(Times(a, a.value + " sin"));
    case kWhere:
      if (operands[1].slope.empty() && b.slope.empty()) break;
      return Words({a.value, operands[1].SlopeOrZero(), b.SlopeOrZero(), "where"});
    case kInput:
    case kNumber:
    case kLess:
    case kLessOrEqual:
    case kEqual:
      break;
  }
  return "";
}

}  // namespace

std::optional<std::string> GradientOfFormula(const std::string& formula, int inputs, int input) {
  std::vector<Term> stack;
  for (const absl::string_view text : absl::StrSplit(formula, ' ', absl::SkipEmpty())) {
    const std::optional<Word> function = FindFunction(text);
    if (!function) {
      stack.push_back(
          {std::string(text), text == absl::StrCat("x", input) ? absl::StrCat("x", inputs) : ""});
      continue;
    }
    const std::span<const Term> operands = std::span(stack).last(function->arity);
    Term result;
    bool moves = false;
    for (const Term& operand : operands) {
      absl::StrAppend(&result.value, operand.value, " ");
      moves |= !operand.slope.empty();
    }
    absl::StrAppend(&result.value, text);
    if (moves) result.slope = SlopeOf(function->kind, operands);
    stack.resize(stack.size() - operands.size());
    stack.push_back(std::move(result));
  }
  return stack.at(0).slope.empty() ? std::nullopt : std::optional(stack[0].slope);
}

}  // namespace zooparity
