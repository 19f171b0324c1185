#ifndef ZOOPARITY_CORE_PROGRAM_FORMULA_H_
#define ZOOPARITY_CORE_PROGRAM_FORMULA_H_

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/portable.h"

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
ZOOPARITY_HOST_DEVICE inline double Evaluate(const Word& word, const double* operands) {
  const double a = word.arity > 0 ? operands[0] : 0, b = word.arity > 1 ? operands[1] : 0;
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
      return Larger(a, b);
    case kMin:
      return Smaller(a, b);
    case kLess:
      return a < b ? 1 : 0;
    case kLessOrEqual:
      return a <= b ? 1 : 0;
    case kEqual:
      return a == b ? 1 : 0;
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
      return operands[a != 0 ? 1 : word.arity - 1];
  }
  return word.number;
}

inline constexpr size_t kMostWords = 256;

// For one element. input(i) gives that of the input i. The judge has arithmetic of its own.
template <typename Input>
double Evaluate(const Formula& formula, const Input& input) {
  std::array<double, kMostWords> stack;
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
