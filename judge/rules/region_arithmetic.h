#ifndef ZOOPARITY_JUDGE_RULES_REGION_ARITHMETIC_H_
#define ZOOPARITY_JUDGE_RULES_REGION_ARITHMETIC_H_

#include <algorithm>
#include <cmath>

#include "core/program/formats.h"
#include "judge/rules/formula.h"
#include "judge/rules/region_format.h"

// What the words of a region do to one element. The rules of a formula give each word's own
// rounding. In a region the operands are no longer exact, and a 16-bit rounding or a mask can make
// their bounds large. So a function is worked out at both ends of its operand's range, and not only
// to first order.

namespace zooparity::audit::region {

class Arithmetic {
 public:
  // With `tips`, a comparison or a floor that rounding could tip has a bound that admits both.
  Arithmetic(DataType type, bool tips)
      : own_{0, 0}, largest_(INFINITY), tips_(tips), format_(type) {
    if (!format_.is_float()) return;
    // Both are right, and only the range of f16 lets the two differ in what follows.
    after_overflow_ =
        NeedsLossScaling(type) ? INFINITY : FormatOf(type).StepAt(FormatOf(type).largest);
    const Rounding rounding =
        Rounding::Of(type == DATA_TYPE_F64 ? v1::PRECISION_FP64 : v1::PRECISION_FP32);
    own_ = {kWorstCase.element * rounding.unit, rounding.tiny};
    if (type != DATA_TYPE_F64) largest_ = rounding.largest * (1 + rounding.unit);
  }

  // Call it on each result. It overflows where the kernel's format would.
  ZOOPARITY_HOST_DEVICE BoundedValue Settled(BoundedValue a) const {
    if (std::abs(a.exact) > largest_) return {a.exact * INFINITY, a.bound < INFINITY ? 0 : a.bound};
    if (!std::isfinite(a.exact)) return {a.exact, 0};
    return {a.exact, std::isnan(a.bound) ? INFINITY : a.bound};
  }

  ZOOPARITY_HOST_DEVICE BoundedValue Unary(Word::Kind kind, BoundedValue a) const {
    using Kind = Word::Kind;
    const double x = a.exact, error = a.bound;
    if (error == 0 || (kind != Kind::kSqrt && kind != Kind::kExp && kind != Kind::kLog))
      return own_.Unary(kind, a);
    const BoundedValue y = own_.Unary(kind, {x, 0});
    if (kind == Kind::kExp) return {y.exact, y.bound + std::exp(x + error) - y.exact};
    if (kind == Kind::kLog) return {y.exact, y.bound - std::log1p(-error / x)};
    return {y.exact, y.bound + std::max(y.exact - std::sqrt(std::max(x - error, 0.0)),
                                        std::sqrt(x + error) - y.exact)};
  }

  // `absolute` is for a function that libraries work out from an exponential and a constant.
  template <typename Function>
  ZOOPARITY_KERNEL BoundedValue Increasing(const Function& function, BoundedValue a,
                                           bool absolute) const {
    const double y = function(a.exact), moved = a.bound == 0
                                                    ? 0
                                                    : std::max(function(a.exact + a.bound) - y,
                                                               y - function(a.exact - a.bound));
    // The exponential inherits a unit for each 1 of its argument, until it overflows.
    const double units = kExpUnits + std::min(std::abs(a.exact), 128.0);
    return own_.Rounded(y, moved + (absolute ? 2 * own_.unit : 0), units);
  }

  template <Word::Kind kKind>
  ZOOPARITY_HOST_DEVICE BoundedValue Binary(BoundedValue a, BoundedValue b) const {
    using Kind = Word::Kind;
    if (kKind == Kind::kMax) return Largest(a, b);
    if (kKind == Kind::kMin) return Negated(Largest(Negated(a), Negated(b)));
    BoundedValue y = own_.Binary(kKind, a, b);
    // An infinity is not rounded, so what a mask of them hides is still checked.
    if constexpr (kKind == Kind::kAdd || kKind == Kind::kSubtract) {
      if (IsInfinite(a) || IsInfinite(b))
        return {y.exact, a.bound + b.bound < INFINITY ? 0 : y.bound};
    } else if constexpr (kKind == Kind::kMultiply || kKind == Kind::kDivide) {
      if (std::isinf(y.exact) && (IsInfinite(a) || IsInfinite(b)) && HasSign(a) && HasSign(b))
        return {y.exact, 0};
    }
    if constexpr (kKind == Kind::kMultiply) {
      // An exact zero stays one, so that a later comparison with zero is certain.
      if (y.exact == 0 && (IsZero(a) || IsZero(b))) return {0, 0};
      y.bound += formula::Times(a.bound, b.bound);
    } else if constexpr (kKind == Kind::kDivide) {
      if (std::isinf(b.exact)) return {y.exact, own_.tiny};
      if (b.bound > 0) y.bound /= std::max(1 - b.bound / std::abs(b.exact), 0.0);
    } else if constexpr (kKind == Kind::kPow) {
      if (a.bound > 0) y.bound *= std::exp(2 * a.bound * std::abs(b.exact / a.exact));
    } else if constexpr (kKind == Kind::kLess || kKind == Kind::kLessOrEqual ||
                         kKind == Kind::kEqual) {
      const double room = a.bound + b.bound;
      const bool may_tip = room > 0 && std::abs(a.exact - b.exact) <= room;
      // Code asks whether a value that it computes again is the one that it has stored.
      if (may_tip) y = {kKind == Kind::kEqual ? 1 : y.exact, tips_ ? 1.0 : 0.0};
    }
    return y;
  }

  ZOOPARITY_HOST_DEVICE BoundedValue Floor(BoundedValue a) const {
    const double y = std::floor(a.exact), moved = std::max(std::floor(a.exact + a.bound) - y,
                                                           y - std::floor(a.exact - a.bound));
    return {y, tips_ ? moved : 0};
  }

  // To the type that this was made for. A compiler may leave the rounding out.
  ZOOPARITY_HOST_DEVICE BoundedValue Round(BoundedValue a) const {
    if (!format_.is_float() || !std::isfinite(a.exact)) return a;
    const auto distance = [&](double end) {
      const double rounded = format_.Rounded(end);
      return std::isinf(rounded) ? after_overflow_ : std::abs(rounded - a.exact);
    };
    return {a.exact,
            Larger(Larger(a.bound, distance(a.exact - a.bound)), distance(a.exact + a.bound))};
  }

  ZOOPARITY_HOST_DEVICE static BoundedValue Either(BoundedValue a, BoundedValue b) {
    const double apart = a.exact == b.exact ? 0 : std::abs(a.exact - b.exact);
    return {a.exact, std::max(a.bound, apart + b.bound)};
  }

  ZOOPARITY_HOST_DEVICE static BoundedValue Where(BoundedValue condition, BoundedValue yes,
                                                  BoundedValue no) {
    if (condition.exact == 0) std::swap(yes, no);
    return condition.bound == 0 ? yes : Either(yes, no);
  }

  // NaN wins, as it does in PyTorch.
  ZOOPARITY_HOST_DEVICE static BoundedValue Largest(BoundedValue a, BoundedValue b) {
    if (std::isnan(b.exact) || b.exact > a.exact) std::swap(a, b);
    return {a.exact, Larger(a.bound, std::isfinite(b.exact) ? b.exact + b.bound - a.exact : 0)};
  }

 private:
  ZOOPARITY_HOST_DEVICE static BoundedValue Negated(BoundedValue a) { return {-a.exact, a.bound}; }
  ZOOPARITY_HOST_DEVICE static bool IsZero(BoundedValue a) { return a.exact == 0 && a.bound == 0; }
  ZOOPARITY_HOST_DEVICE static bool IsInfinite(BoundedValue a) {
    return std::isinf(a.exact) && a.bound == 0;
  }
  ZOOPARITY_HOST_DEVICE static bool HasSign(BoundedValue a) { return std::abs(a.exact) > a.bound; }

  formula::Arithmetic own_;
  double largest_;
  bool tips_;
  Format format_;
  // How far a value may lie from the exact one, if rounding it would overflow.
  double after_overflow_ = 0;
};

}  // namespace zooparity::audit::region

#endif  // ZOOPARITY_JUDGE_RULES_REGION_ARITHMETIC_H_
