#ifndef ZOOPARITY_JUDGE_RULES_FORMULA_H_
#define ZOOPARITY_JUDGE_RULES_FORMULA_H_

#include <algorithm>
#include <cmath>

#include "core/program/formats.h"
#include "core/program/formula.h"
#include "judge/rules/sums.h"

// Each value carries a bound on its error, to first order, through the words of a formula.

namespace zooparity::audit::formula {

// The error of a polynomial for a function that is at most 1, such as a sine.
inline constexpr double kPolynomialUnits = 8;

// An exact 0 times an infinite slope adds no error.
ZOOPARITY_HOST_DEVICE inline double Times(double a, double b) {
  const double product = std::abs(a * b);
  return Smaller(std::abs(a), std::abs(b)) == 0 ? 0 : product;
}

// What one word does to one element.
struct Arithmetic {
  ZOOPARITY_HOST_DEVICE BoundedValue Number(double number) const {
    // Whole numbers up to 256 are exact in every format.
    const bool is_exact = is_narrow ? std::abs(number) <= 256 && std::trunc(number) == number
                                    : static_cast<float>(number) == number;
    return {number, is_exact ? 0 : Rounded(number, 0).bound};
  }

  [[gnu::noinline]] ZOOPARITY_HOST_DEVICE BoundedValue Unary(Word::Kind kind,
                                                             BoundedValue a) const {
    const double x = a.exact, error = a.bound, polynomial = kPolynomialUnits * unit;
    switch (kind) {
      case Word::Kind::kNegate:
        return {-x, error};
      case Word::Kind::kAbs:
        return {std::abs(x), error};
      case Word::Kind::kSqrt:
        return Rounded(std::sqrt(x), Times(error, 0.5 / std::sqrt(x)), 2);
      case Word::Kind::kExp:
        return Rounded(std::exp(x), Times(error, std::exp(x)), kExpUnits + std::abs(x));
      case Word::Kind::kLog:
        return Rounded(std::log(x), Times(error, 1 / x) + unit, kPolynomialUnits);
      case Word::Kind::kErf:
        return {std::erf(x), 2 * error + polynomial};
      default:
        return {kind == Word::Kind::kSin ? std::sin(x) : std::cos(x), error + polynomial};
    }
  }

  ZOOPARITY_HOST_DEVICE BoundedValue Binary(Word::Kind kind, BoundedValue a, BoundedValue b) const {
    const double x = a.exact, y = b.exact;
    switch (kind) {
      case Word::Kind::kAdd:
        return Rounded(x + y, a.bound + b.bound + tiny);
      case Word::Kind::kSubtract:
        return Rounded(x - y, a.bound + b.bound + tiny);
      case Word::Kind::kMultiply:
        return Rounded(x * y, Times(a.bound + tiny, y) + Times(b.bound + tiny, x));
      case Word::Kind::kDivide:
        // It may be a product with the reciprocal.
        return Rounded(x / y, Times(a.bound + tiny + Times(b.bound, x / y), 1 / y), 2);
      case Word::Kind::kPow:
        return Power(a, b);
      case Word::Kind::kMax:
        return {Larger(x, y), Larger(a.bound, b.bound)};
      case Word::Kind::kMin:
        return {Smaller(x, y), Larger(a.bound, b.bound)};
      case Word::Kind::kLess:
        return {x < y ? 1.0 : 0.0, 0};
      case Word::Kind::kEqual:
        return {x == y ? 1.0 : 0.0, 0};
      default:
        return {x <= y ? 1.0 : 0.0, 0};
    }
  }

  ZOOPARITY_HOST_DEVICE BoundedValue Rounded(double value, double inherited,
                                             double units = 1) const {
    return {value, inherited + Times(units * unit, value) + tiny};
  }

  // It may be computed as exp(y log x).
  [[gnu::noinline]] ZOOPARITY_HOST_DEVICE BoundedValue Power(BoundedValue base,
                                                             BoundedValue exponent) const {
    const double x = base.exact, y = exponent.exact, power = std::pow(x, y),
                 logarithm = x == 0 ? 0 : std::log(std::abs(x));
    const double relative = Times(base.bound, y / x) + Times(exponent.bound, logarithm);
    return Rounded(power, Times(relative, power), kExpUnits + Times(y, logarithm));
  }

  double unit, tiny;
  // Each value may be rounded to a 16-bit format, whose unit `unit` then is.
  bool is_narrow = false;
};

// The program that works out a formula, word by word.
struct Evaluator {
  template <typename Stack>
  ZOOPARITY_KERNEL void operator()(Stack& stack) const {
    for (int64_t i = 0; i < count; ++i) Apply(words[i], stack);
    stack.Unary([gives_bound = gives_bound](BoundedValue last) {
      const double bound = std::abs(last.exact) < INFINITY ? last.bound : 0;
      return BoundedValue{gives_bound ? bound : last.exact, bound};
    });
  }

  template <typename Stack>
  ZOOPARITY_KERNEL void Apply(const Word& word, Stack& stack) const {
    using Kind = Word::Kind;
    if (word.kind == Kind::kInput) {
      stack.Load(word.input);
    } else if (word.kind == Kind::kNumber) {
      stack.Push(arithmetic.Number(word.number));
    } else if (word.kind == Kind::kWhere) {
      stack.Ternary([](BoundedValue condition, BoundedValue yes, BoundedValue no) {
        const bool holds = condition.exact != 0;
        return BoundedValue{holds ? yes.exact : no.exact, holds ? yes.bound : no.bound};
      });
    } else if (word.arity == 1) {
      stack.Unary(
          [own = arithmetic, kind = word.kind](BoundedValue a) { return own.Unary(kind, a); });
    } else {
      ApplyOneOf<Kind::kAdd, Kind::kSubtract, Kind::kMultiply, Kind::kDivide, Kind::kPow,
                 Kind::kMax, Kind::kMin, Kind::kLess, Kind::kLessOrEqual, Kind::kEqual>(word.kind,
                                                                                        stack);
    }
  }

  // Each kind has a function of its own, so that a loop over it has no branch.
  template <Word::Kind kKind, Word::Kind... kOthers, typename Stack>
  ZOOPARITY_KERNEL void ApplyOneOf(Word::Kind kind, Stack& stack) const {
    if constexpr (sizeof...(kOthers) > 0) {
      if (kind != kKind) return ApplyOneOf<kOthers...>(kind, stack);
    }
    stack.Binary(
        [own = arithmetic](BoundedValue a, BoundedValue b) { return own.Binary(kKind, a, b); });
  }

  const Word* words;
  int64_t count;
  // The most values that are on the stack at once.
  int depth;
  Arithmetic arithmetic;
  // The result is the formula's bound, in place of its value.
  bool gives_bound = false;
};

template <typename E>
Evaluator EvaluatorOf(E& e, const EvidenceFor<E>& evidence) {
  const Formula words =
      ParseFormula(evidence.attributes().formula(), static_cast<int>(evidence.inputs.size()))
          .value();
  int depth = 0, deepest = 0;
  for (const Word& word : words) deepest = std::max(deepest, depth += 1 - word.arity);
  return {e.Constant(words),
          std::ssize(words),
          deepest,
          {evidence.rounding.unit, evidence.rounding.tiny}};
}

template <typename E>
void Evaluated(E& e, const EvidenceFor<E>& evidence) {
  Evaluator evaluator = EvaluatorOf(e, evidence);
  if (const double unit = evidence.rounding.narrow_unit; unit > 0) {
    const double step = FormatOf(evidence.outputs[0].type()).StepAt(0);
    evaluator.arithmetic = {unit, std::max(evidence.rounding.tiny, step), true};
  }
  e.Expect(0, kWorstCase, e.Interpreted(evidence.inputs, evaluator.depth, evaluator));
}

template <typename E>
const BoundedValue* SumsOfFormula(E& e, const EvidenceFor<E>& evidence, const Nchw& kept) {
  Evaluator evaluator = EvaluatorOf(e, evidence);
  const BoundedValue* const sums = Sums(
      e, e.InterpretedTerms(kept, evidence.inputs, evaluator.depth, evaluator), evidence.rounding);
  evaluator.gives_bound = true;
  const ChannelSurvey* const errors =
      e.Survey(e.InterpretedTerms(kept, evidence.inputs, evaluator.depth, evaluator)).sums;
  // The terms' own errors are a worst case already, and need none of the room of a typical size.
  const double share = kWorstCase.element / kChannelSum.norm;
  return Map<BoundedValue>(e, evidence.outputs[0].size(), [=] ZOOPARITY_KERNEL(int64_t j) {
    return BoundedValue{sums[j].exact, sums[j].bound + errors[j].total * share};
  });
}

template <typename E>
void Summed(E& e, const EvidenceFor<E>& evidence) {
  const auto &x = evidence.inputs[0], &sums = evidence.outputs[0];
  ExpectSums(e, 0,
             evidence.attributes().formula() == "x0"
                 ? SumsOfElements(e, x, sums.shape(), evidence.rounding)
                 : SumsOfFormula(e, evidence, sums.shape()));
  AllowHeadroom(e, static_cast<double>(x.size()) / static_cast<double>(sums.size()));
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[FORMULA] = Rule<E>{Evaluated<E>}.TakingInfinities().WithNarrowIntermediates();
  rules[FORMULA_SUM] = {Summed<E>};
}

}  // namespace zooparity::audit::formula

#endif  // ZOOPARITY_JUDGE_RULES_FORMULA_H_
