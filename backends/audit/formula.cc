#include "models/graph/formula.h"

#include <cmath>
#include <span>

#include "backends/audit/rules.h"
#include "backends/audit/softmax.h"
#include "backends/audit/sums.h"

// Each value carries a bound on its error, to first order, through the words of a formula.

namespace zooparity::audit {
namespace {

// Few enough elements that the stack stays in the cache.
constexpr int64_t kBlock = 512;
// Of a polynomial for a function that is at most 1, such as a sine.
constexpr double kPolynomialUnits = 8;

using Block = std::span<BoundedValue>;

// An exact 0 times an infinite slope adds no error.
double Times(double a, double b) { return a == 0 || b == 0 ? 0 : std::abs(a * b); }

class Evaluator {
 public:
  explicit Evaluator(const Evidence& evidence)
      : evidence_(evidence),
        unit_(evidence.rounding.unit),
        tiny_(evidence.rounding.tiny),
        formula_(ParseFormula(evidence.operation.attributes().formula(),
                              evidence.operation.inputs_size())
                     .value()),
        stack_(formula_.size() * kBlock) {}

  // Calls visit(index, value) for each element.
  template <typename Visit>
  void ForEach(const Visit& visit) {
    const int64_t size = evidence_.inputs[0].size();
    for (int64_t first = 0; first < size; first += kBlock) {
      const int64_t count = std::min(kBlock, size - first);
      int64_t depth = 0;
      for (const Word& word : formula_) {
        depth -= word.arity;
        Apply(word, first, std::span(stack_).subspan(depth++ * kBlock, count));
      }
      for (int64_t i = 0; i < count; ++i) {
        const BoundedValue& value = stack_[i];
        visit(first + i, std::isfinite(value.exact) ? value : BoundedValue{value.exact, 0});
      }
    }
  }

 private:
  // The operands are `block` and those above it on the stack.
  template <typename Function>
  static void Map(Block block, const Function& function) {
    for (BoundedValue& a : block) a = function(a, (&a)[kBlock]);
  }

  void Apply(const Word& word, int64_t first, Block block) const {
    using enum Word::Kind;
    if (word.kind == kInput) {
      for (BoundedValue& value : block) value = {evidence_.inputs[word.input][first++], 0};
    } else if (word.kind == kNumber) {
      const bool is_exact = static_cast<float>(word.number) == word.number;
      std::ranges::fill(block,
                        BoundedValue{word.number, is_exact ? 0 : Rounded(word.number, 0).bound});
    } else if (word.kind == kWhere) {
      for (BoundedValue& a : block) a = (&a)[a.exact != 0 ? kBlock : 2 * kBlock];
    } else if (word.arity == 1) {
      for (BoundedValue& a : block) a = Unary(word.kind, a);
    } else {
      Map(block, [&](BoundedValue a, BoundedValue b) { return Binary(word.kind, a, b); });
    }
  }

  BoundedValue Rounded(double value, double inherited, double units = 1) const {
    return {value, inherited + Times(units * unit_, value) + tiny_};
  }

  BoundedValue Unary(Word::Kind kind, BoundedValue a) const {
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

  BoundedValue Binary(Word::Kind kind, BoundedValue a, BoundedValue b) const {
    using enum Word::Kind;
    const double x = a.exact, y = b.exact;
    switch (kind) {
      case kAdd:
      case kSubtract:
        return Rounded(kind == kAdd ? x + y : x - y, a.bound + b.bound + tiny_);
      case kMultiply:
        return Rounded(x * y, Times(a.bound + tiny_, y) + Times(b.bound + tiny_, x));
      case kDivide:
        // It may be a product with the reciprocal.
        return Rounded(x / y, Times(a.bound + tiny_ + Times(b.bound, x / y), 1 / y), 2);
      case kPow:
        return Power(a, b);
      case kMax:
        return {std::max(x, y), std::max(a.bound, b.bound)};
      case kMin:
        return {std::min(x, y), std::max(a.bound, b.bound)};
      default:
        return {static_cast<double>((x < y && kind != kEqual) || (x == y && kind != kLess)), 0};
    }
  }

  // It may be computed as exp(y log x).
  BoundedValue Power(BoundedValue base, BoundedValue exponent) const {
    const double x = base.exact, y = exponent.exact, power = std::pow(x, y),
                 logarithm = x == 0 ? 0 : std::log(std::abs(x));
    const double relative = Times(base.bound, y / x) + Times(exponent.bound, logarithm);
    return Rounded(power, Times(relative, power), kExpUnits + Times(y, logarithm));
  }

  const Evidence& evidence_;
  const double unit_;
  const double tiny_;
  const Formula formula_;
  std::vector<BoundedValue> stack_;
};

Expectations Elementwise(const Evidence& evidence) {
  Expectation y(evidence, 0, kWorstCase);
  Evaluator(evidence).ForEach([&](int64_t i, BoundedValue value) { y.Set(i, value); });
  return Only(std::move(y));
}

Expectations Summed(const Evidence& evidence) {
  const Nchw &shape = evidence.inputs[0].shape, &kept = evidence.outputs[0].shape;
  Values terms(evidence.inputs[0].size()), errors(terms.size());
  Evaluator(evidence).ForEach([&](int64_t i, BoundedValue value) {
    terms[i] = value.exact;
    errors[i] = value.bound;
  });
  Expectation y(evidence, 0, kChannelSum);
  y.SetAll(SumsOver(shape, kept, evidence.rounding, [&](int64_t i) { return terms[i]; }));
  // The terms' own errors are a worst case already, and need none of the room of a typical size.
  shape.ForEachWith(kept, [&](int64_t i, int64_t j) {
    y.bound[j] += errors[i] * kWorstCase.element / kChannelSum.norm;
  });
  y.headroom = static_cast<double>(terms.size()) / static_cast<double>(y.exact.size());
  return Only(std::move(y));
}

}  // namespace

void AddFormulas(Rules& rules) {
  rules[FORMULA] = Elementwise;
  rules[FORMULA_SUM] = Summed;
}

}  // namespace zooparity::audit
