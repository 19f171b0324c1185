#ifndef ZOOPARITY_CORE_PROGRAM_FORMULA_H_
#define ZOOPARITY_CORE_PROGRAM_FORMULA_H_

#include <cstdint>
#include <optional>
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

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_FORMULA_H_
