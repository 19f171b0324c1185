#include "core/program/formula.h"

#include <cmath>
#include <memory>

#include "judge/rules/rules.h"
#include "judge/rules/softmax.h"
#include "judge/rules/sums.h"

// Each value carries a bound on its error, to first order, through the words of a formula.

namespace zooparity::audit {
namespace {

// Of a polynomial for a function that is at most 1, such as a sine.
constexpr double kPolynomialUnits = 8;

// An exact 0 times an infinite slope adds no error.
double Times(double a, double b) {
  const double product = std::abs(a * b);
  return Smaller(std::abs(a), std::abs(b)) == 0 ? 0 : product;
}

// What one word does to one element.
class Arithmetic {
 public:
  explicit Arithmetic(const Rounding& rounding) : unit_(rounding.unit), tiny_(rounding.tiny) {}

  BoundedValue Number(double number) const {
    return {number, static_cast<float>(number) == number ? 0 : Rounded(number, 0).bound};
  }

  [[gnu::noinline]] BoundedValue Unary(Word::Kind kind, BoundedValue a) const {
    using enum Word::Kind;
    const auto [x, error] = a;
    const double polynomial = kPolynomialUnits * unit_;
    switch (kind) {
      case kNegate:
        return {-x, error};
      case kAbs:
        return {std::abs(x), error};
      case kSqrt:
        return Rounded(std::sqrt(x), Times(error, 0.5 / std::sqrt(x)), 2);
      case kExp:
        return Rounded(std::exp(x), Times(error, std::exp(x)), kExpUnits + std::abs(x));
      case kLog:
        return Rounded(std::log(x), Times(error, 1 / x) + unit_, kPolynomialUnits);
      case kErf:
        return {std::erf(x), 2 * error + polynomial};
      default:
        return {kind == kSin ? std::sin(x) : std::cos(x), error + polynomial};
    }
  }

  template <Word::Kind kKind>
  BoundedValue Binary(BoundedValue a, BoundedValue b) const {
    using enum Word::Kind;
    const double x = a.exact, y = b.exact;
    switch (kKind) {
      case kAdd:
      case kSubtract:
        return Rounded(kKind == kAdd ? x + y : x - y, a.bound + b.bound + tiny_);
      case kMultiply:
        return Rounded(x * y, Times(a.bound + tiny_, y) + Times(b.bound + tiny_, x));
      case kDivide:
        // It may be a product with the reciprocal.
        return Rounded(x / y, Times(a.bound + tiny_ + Times(b.bound, x / y), 1 / y), 2);
      case kPow:
        return Power(a, b);
      case kMax:
        return {Larger(x, y), Larger(a.bound, b.bound)};
      case kMin:
        return {Smaller(x, y), Larger(a.bound, b.bound)};
      default:
        return {(kKind == kLess ? x < y : kKind == kEqual ? x == y : x <= y) ? 1.0 : 0.0, 0};
    }
  }

 private:
  BoundedValue Rounded(double value, double inherited, double units = 1) const {
    return {value, inherited + Times(units * unit_, value) + tiny_};
  }

  // It may be computed as exp(y log x).
  [[gnu::noinline]] BoundedValue Power(BoundedValue base, BoundedValue exponent) const {
    const double x = base.exact, y = exponent.exact, power = std::pow(x, y),
                 logarithm = x == 0 ? 0 : std::log(std::abs(x));
    const double relative = Times(base.bound, y / x) + Times(exponent.bound, logarithm);
    return Rounded(power, Times(relative, power), kExpUnits + Times(y, logarithm));
  }

  double unit_;
  double tiny_;
};

// Works out a tile at a time, word by word.
class Evaluator {
 public:
  Evaluator(const Evidence& evidence, std::vector<Recorded> inputs)
      : inputs_(std::move(inputs)),
        arithmetic_(evidence.rounding),
        formula_(ParseFormula(evidence.operation.attributes().formula(),
                              evidence.operation.inputs_size())
                     .value()),
        stack_(formula_.size()) {}

  void operator()(const Place& place, BoundedTile& result) {
    int64_t depth = 0;
    for (const Word& word : formula_) {
      depth -= word.arity;
      Apply(word, place, &stack_[depth++]);
    }
    ForEachElement(place, [&result, &last = stack_[0]](int row, int lane) {
      const auto [exact, bound] = last.At(row, lane);
      result.Set(row, lane, {exact, std::abs(exact) < INFINITY ? bound : 0});
    });
  }

 private:
  // The operands are `top` and those above it on the stack.
  void Apply(const Word& word, const Place& place, BoundedTile* top) const {
    using enum Word::Kind;
    const auto set = [&](const auto& value_at) {
      ForEachElement(
          place, [top, value_at](int row, int lane) { top->Set(row, lane, value_at(row, lane)); });
    };
    if (word.kind == kInput) {
      inputs_[word.input].Load(place, top->exact);
      ForEachElement(place, [top](int row, int lane) { top->bound[row][lane] = 0; });
    } else if (word.kind == kNumber) {
      set([number = arithmetic_.Number(word.number)](int /*row*/, int /*lane*/) { return number; });
    } else if (word.kind == kWhere) {
      set([top](int row, int lane) {
        const BoundedValue yes = top[1].At(row, lane), no = top[2].At(row, lane);
        const bool holds = top->exact[row][lane] != 0;
        return BoundedValue{holds ? yes.exact : no.exact, holds ? yes.bound : no.bound};
      });
    } else if (word.arity == 1) {
      set([this, top, kind = word.kind](int row, int lane) {
        return arithmetic_.Unary(kind, top->At(row, lane));
      });
    } else {
      ApplyOneOf<kAdd, kSubtract, kMultiply, kDivide, kPow, kMax, kMin, kLess, kLessOrEqual,
                 kEqual>(word.kind, place, top);
    }
  }

  // Each has a loop of its own, with no branch in it.
  template <Word::Kind kKind, Word::Kind... kOthers>
  void ApplyOneOf(Word::Kind kind, const Place& place, BoundedTile* top) const {
    if constexpr (sizeof...(kOthers) > 0) {
      if (kind != kKind) return ApplyOneOf<kOthers...>(kind, place, top);
    }
    ForEachElement(place, [top, arithmetic = arithmetic_](int row, int lane) {
      top->Set(row, lane, arithmetic.Binary<kKind>(top[0].At(row, lane), top[1].At(row, lane)));
    });
  }

  std::vector<Recorded> inputs_;
  Arithmetic arithmetic_;
  Formula formula_;
  std::vector<BoundedTile> stack_;
};

Expectations Evaluated(const Evidence& evidence) {
  return Only({0, kWorstCase, Evaluator(evidence, evidence.inputs)});
}

std::vector<BoundedValue> SumsOfFormula(const Evidence& evidence) {
  std::vector<Recorded> inputs;
  inputs.reserve(evidence.inputs.size());
  for (const Recorded& input : evidence.inputs)
    inputs.push_back(input.GroupedBy(evidence.outputs[0].shape()));
  Evaluator evaluate(evidence, inputs);
  const auto terms_of = [&](Tile BoundedTile::*part) {
    return Terms{inputs[0], [&evaluate, part](const Place& place, Tile& tile) {
                   BoundedTile result;
                   evaluate(place, result);
                   std::copy_n((result.*part).begin(), place.rows, tile.begin());
                 }};
  };
  std::vector<BoundedValue> sums = SumChannels(terms_of(&BoundedTile::exact), evidence.rounding);
  // The terms' own errors are a worst case already, and need none of the room of a typical size.
  const Survey errors(terms_of(&BoundedTile::bound));
  for (size_t j = 0; j < sums.size(); ++j)
    sums[j].bound += errors.channels[j].total * kWorstCase.element / kChannelSum.norm;
  return sums;
}

Expectations Summed(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &sums = evidence.outputs[0];
  const bool is_plain = evidence.operation.attributes().formula() == "x0";
  Expectation y(evidence, 0, kChannelSum);
  y.SetAll(is_plain ? SumsOf(evidence, x, sums.shape()) : SumsOfFormula(evidence));
  y.headroom = static_cast<double>(x.size()) / static_cast<double>(sums.size());
  return Only(std::move(y));
}

}  // namespace

void AddFormulas(Rules& rules) {
  rules[FORMULA] = Evaluated;
  rules[FORMULA_SUM] = Summed;
}

}  // namespace zooparity::audit
