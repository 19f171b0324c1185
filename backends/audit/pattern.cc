#include "backends/audit/pattern.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "backends/audit/assess.h"

namespace zooparity::audit {
namespace {

// The factor that fits best, if dividing by it would make the result right.
std::optional<double> ConstantFactor(const Values& recorded, const Expectation& expected,
                                     const Rounding& rounding) {
  const double factor =
      std::inner_product(recorded.begin(), recorded.end(), expected.exact.begin(), 0.0) /
      std::inner_product(expected.exact.begin(), expected.exact.end(), expected.exact.begin(), 0.0);
  if (!std::isfinite(factor)) return std::nullopt;
  Expectation scaled = expected;
  for (size_t i = 0; i < recorded.size(); ++i) {
    scaled.exact[i] *= factor;
    // The multiplication is rounded too, and the fit is no better than the data.
    scaled.bound[i] =
        std::abs(factor) * scaled.bound[i] + 2 * rounding.unit * std::abs(scaled.exact[i]);
  }
  if (Assess(recorded, scaled, rounding).outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND)
    return std::nullopt;
  return factor;
}

}  // namespace

Pattern FindPattern(const Values& recorded, const Shape& shape, const Expectation& expected,
                    const Rounding& rounding) {
  Pattern pattern{.kind = v1::ERROR_PATTERN_SCATTERED};
  const std::vector<int64_t> wrong = WrongElements(recorded, expected);
  if (!wrong.empty()) pattern.first = pattern.last = CoordinatesOf(wrong.front(), shape);
  for (const int64_t index : wrong) {
    const Shape coordinates = CoordinatesOf(index, shape);
    std::ranges::transform(pattern.first, coordinates, pattern.first.begin(), std::ranges::min);
    std::ranges::transform(pattern.last, coordinates, pattern.last.begin(), std::ranges::max);
  }

  // Errors that fill at most half of an axis are confined, if there are too many for chance.
  constexpr size_t kFewestForRegion = 8;
  bool confined = false;
  for (size_t axis = 0; wrong.size() >= kFewestForRegion && axis < shape.size(); ++axis) {
    confined |= 2 * (pattern.last[axis] - pattern.first[axis] + 1) <= shape[axis];
  }
  const std::optional<double> factor =
      wrong.size() == 1 ? std::nullopt : ConstantFactor(recorded, expected, rounding);
  if (factor) {
    pattern.kind = v1::ERROR_PATTERN_CONSTANT_FACTOR;
    pattern.factor = *factor;
  } else if (wrong.size() == 1) {
    pattern.kind = v1::ERROR_PATTERN_ONE_ELEMENT;
  } else if (confined) {
    pattern.kind = v1::ERROR_PATTERN_REGION;
  }
  return pattern;
}

}  // namespace zooparity::audit
