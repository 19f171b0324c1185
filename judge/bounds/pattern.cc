#include "judge/bounds/pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/program/formats.h"
#include "judge/bounds/assess.h"
#include "judge/bounds/storage.h"

namespace zooparity::audit {
namespace {

// The factor that fits best, if dividing by it would make the result right.
std::optional<double> ConstantFactor(const Recorded& recorded, const Expectation& expected,
                                     const Rounding& rounding) {
  const auto& values = recorded.values();
  const double squares =
      std::inner_product(expected.exact.begin(), expected.exact.end(), expected.exact.begin(), 0.0);
  double factor = 0;
  // The second pass fits what the first one's own rounding left, which matters for a side in fp64.
  for (int pass = 0; pass < 2; ++pass) {
    double rest = 0;
    for (int64_t i = 0; i < recorded.size(); ++i)
      rest += expected.exact[i] * (values[i] - factor * expected.exact[i]);
    factor += rest / squares;
  }
  if (!std::isfinite(factor)) return std::nullopt;
  const double unit =
      IsNarrow(recorded.type()) ? FormatOf(recorded.type()).unit() / 2 : rounding.unit;
  Expectation scaled = expected;
  for (int64_t i = 0; i < recorded.size(); ++i) {
    scaled.exact[i] *= factor;
    // The multiplication is rounded too, and the fit is no better than the data.
    scaled.bound[i] = std::abs(factor) * scaled.bound[i] + 2 * unit * std::abs(scaled.exact[i]);
  }
  if (std::abs(factor - 1) < 2 * unit ||
      Assess(recorded, scaled, rounding).outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND)
    return std::nullopt;
  return factor;
}

// Whether the values have no more than fp16's 11 significant bits, and are right to about that.
bool FitsNarrowerFormat(const Recorded& recorded, const Expectation& expected,
                        const Rounding& rounding) {
  // Any result of 16 bits has so few, and a short sum can lose only a few roundings.
  const double largest_error = IsNarrow(recorded.type()) && !expected.limits.is_typical()
                                   ? 4 * FormatOf(recorded.type()).unit()
                                   : 0.1;
  return Assess(recorded, expected, rounding).relative_error < largest_error &&
         std::ranges::all_of(recorded.values(), [](double value) {
           int exponent = 0;
           const double scaled = std::frexp(value, &exponent) * 2048;
           return scaled == std::trunc(scaled);
         });
}

// Whether the errors of a result in 16 bits are those of a rounding or two along the way. Few
// elements of a short sum show them, so they need not look scattered.
bool AreExtraRoundings(const Recorded& recorded, const Expectation& expected,
                       const std::vector<int64_t>& wrong, const Rounding& rounding) {
  if (!IsNarrow(recorded.type()) || wrong.empty()) return false;
  const double unit = FormatOf(recorded.type()).unit();
  const double largest =
      std::abs(std::ranges::max(expected.exact, {}, [](double value) { return std::abs(value); }));
  return std::ranges::all_of(wrong, [&](int64_t i) {
    // A bound is some units of the terms, and 0 for a copy.
    const double terms = expected.limits.element * expected.bound[i] / rounding.unit;
    return std::abs(recorded[i] - expected.exact[i]) <= unit * std::min(terms, 4 * largest);
  });
}

// Whether `count` errors that all lie in this share of a tensor are too many for chance.
bool AreConfined(double share, size_t count) {
  return share <= 0.75 && std::pow(share, count) < 0.005;
}

bool LieOnBorder(const std::vector<int64_t>& wrong, const Nchw& shape) {
  const int64_t margin = std::max<int64_t>(1, std::min(shape.h, shape.w) / 8);
  const int64_t interior =
      std::max<int64_t>(0, shape.h - 2 * margin) * std::max<int64_t>(0, shape.w - 2 * margin);
  return AreConfined(1 - static_cast<double>(interior) / static_cast<double>(shape.pixels()),
                     wrong.size()) &&
         std::ranges::all_of(wrong, [&](int64_t index) {
           const int64_t row = index / shape.w % shape.h, column = index % shape.w;
           return std::min({row, column, shape.h - 1 - row, shape.w - 1 - column}) < margin;
         });
}

v1::ErrorPattern Whereabouts(const std::vector<int64_t>& wrong, const Tensor& tensor,
                             const Pattern& box) {
  const Shape shape = ShapeOf(tensor);
  const auto confined = [&](size_t axis) {
    return axis < box.first.size() &&
           AreConfined(static_cast<double>(box.last[axis] - box.first[axis] + 1) /
                           static_cast<double>(shape[axis]),
                       wrong.size());
  };
  // In parameters and statistics the first axis counts channels too.
  const bool batched = shape.size() > 1 && tensor.phase() <= v1::PHASE_BACKWARD_DATA;
  if (batched && confined(0) && box.last[0] == shape[0] - 1) return v1::ERROR_PATTERN_LAST_SAMPLES;
  if (batched && LieOnBorder(wrong, Nchw(shape))) return v1::ERROR_PATTERN_BORDER;
  if (confined(1) || (!batched && confined(0))) return v1::ERROR_PATTERN_CHANNEL_BLOCK;
  return confined(0) || confined(2) || confined(3) ? v1::ERROR_PATTERN_REGION
                                                   : v1::ERROR_PATTERN_SCATTERED;
}

v1::ErrorMap MapOf(const std::vector<int64_t>& wrong, const Shape& shape, size_t axis) {
  constexpr int64_t kMostCells = 64;
  const int64_t height = shape[axis], width = axis + 1 < shape.size() ? shape[axis + 1] : 1;
  const int64_t rows = std::min(height, kMostCells), columns = std::min(width, kMostCells);
  int64_t inner = 1;
  for (size_t later = axis + 2; later < shape.size(); ++later) inner *= shape[later];

  std::vector<int64_t> counts(rows * columns);
  for (const int64_t index : wrong) {
    const int64_t y = index / inner / width % height, x = index / inner % width;
    ++counts[y * rows / height * columns + x * columns / width];
  }
  // How many of an axis's coordinates fall in one of its cells.
  const auto span = [](int64_t cell, int64_t cells, int64_t length) {
    return ((cell + 1) * length + cells - 1) / cells - (cell * length + cells - 1) / cells;
  };
  const int64_t depth = ElementCount(shape) / (height * width);
  v1::ErrorMap map;
  map.set_axis(static_cast<int32_t>(axis));
  map.set_rows(static_cast<int32_t>(rows));
  map.set_columns(static_cast<int32_t>(columns));
  for (int64_t cell = 0; cell < rows * columns; ++cell) {
    const int64_t elements =
        span(cell / columns, rows, height) * span(cell % columns, columns, width) * depth;
    map.add_shares(static_cast<float>(counts[cell]) / static_cast<float>(elements));
  }
  return map;
}

}  // namespace

Pattern FindPattern(const Recorded& recorded, const Tensor& tensor, const Expectation& expected,
                    const Rounding& rounding) {
  const Shape shape = ShapeOf(tensor);
  const std::vector<int64_t> wrong =
      WrongElements(recorded.values(), AllowingForStorage(recorded, expected));
  Pattern pattern;
  if (!wrong.empty()) pattern.first = pattern.last = CoordinatesOf(wrong.front(), shape);
  for (const int64_t index : wrong) {
    const Shape coordinates = CoordinatesOf(index, shape);
    std::ranges::transform(pattern.first, coordinates, pattern.first.begin(), std::ranges::min);
    std::ranges::transform(pattern.last, coordinates, pattern.last.begin(), std::ranges::max);
  }

  for (size_t axis = 0; axis < shape.size() && !wrong.empty(); axis += 2)
    pattern.maps.push_back(MapOf(wrong, shape, axis));

  if (wrong.size() == 1) {
    pattern.kind = v1::ERROR_PATTERN_ONE_ELEMENT;
  } else if (const std::optional<double> factor = ConstantFactor(recorded, expected, rounding)) {
    pattern.kind = v1::ERROR_PATTERN_CONSTANT_FACTOR;
    pattern.factor = *factor;
  } else {
    pattern.kind = Whereabouts(wrong, tensor, pattern);
  }
  if (pattern.kind == v1::ERROR_PATTERN_CONSTANT_FACTOR) return pattern;
  if ((pattern.kind == v1::ERROR_PATTERN_SCATTERED &&
       FitsNarrowerFormat(recorded, expected, rounding)) ||
      AreExtraRoundings(recorded, expected, wrong, rounding)) {
    pattern.kind = v1::ERROR_PATTERN_NARROWER_FORMAT;
    pattern.narrow_result = true;
  }
  return pattern;
}

}  // namespace zooparity::audit
