#ifndef ZOOPARITY_CORE_PROGRAM_FORMULA_H_
#define ZOOPARITY_CORE_PROGRAM_FORMULA_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// One word of Attributes.formula. It takes `arity` values off a stack, and puts one on it.
struct Word {
  enum class Kind : uint8_t {
    kInput,
    kNumber,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kPow,
    kMax,
    kMin,
    kLess,
    kLessOrEqual,
    kEqual,
    kNegate,
    kAbs,
    kSqrt,
    kExp,
    kLog,
    kErf,
    kSin,
    kCos,
    kWhere,
  };

  Kind kind;
  int arity = 0;
  int input = 0;
  double number = 0;
};

using Formula = std::vector<Word>;

// Any word but an input or a number.
std::optional<Word> FindFunction(absl::string_view text);

// Refuses one that does not leave exactly one value, or names an input beyond `inputs`.
absl::StatusOr<Formula> ParseFormula(absl::string_view text, int inputs);

// The shortest text that stands for exactly this number in a formula.
std::string NumberWord(double number);

// The result of a word that is no input. `operands` has as many as it takes.
template <typename Real>
Real Evaluate(const Word& word, const Real* operands) {
  const auto at = [&](int place) { return place < word.arity ? operands[place] : 0; };
  const Real a = at(0), b = at(1);
  switch (word.kind) {
    using enum Word::Kind;
    case kInput:
    case kNumber:
      break;
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kPow:
      return std::pow(a, b);
    case kMax:
      return std::max(a, b);
    case kMin:
      return std::min(a, b);
    case kLess:
      return a < b;
    case kLessOrEqual:
      return a <= b;
    case kEqual:
      return a == b;
    case kNegate:
      return -a;
    case kAbs:
      return std::abs(a);
    case kSqrt:
      return std::sqrt(a);
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kErf:
      return std::erf(a);
    case kSin:
      return std::sin(a);
    case kCos:
      return std::cos(a);
    case kWhere:
      return a != 0 ? b : at(2);
  }
  return static_cast<Real>(word.number);
}

inline constexpr size_t kMostWords = 256;

// For one element. input(i) gives that of the input i. The judge has arithmetic of its own.
template <typename Real, typename Input>
Real Evaluate(const Formula& formula, const Input& input) {
  std::array<Real, kMostWords> stack;
  int depth = 0;
  for (const Word& word : formula) {
    depth -= word.arity;
    stack[depth] =
        word.kind == Word::Kind::kInput ? input(word.input) : Evaluate(word, &stack[depth]);
    ++depth;
  }
  return formula.empty() ? 0 : stack[0];
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_FORMULA_H_
