#include "judge/rules/windows.h"

namespace zooparity::audit {

Links WindowsOf(const Operation& operation, const Nchw& x, const Nchw& y) {
  const auto [rows, columns] = Slides::Of(operation);
  Links windows(y.pixels());
  for (int64_t k = 0; k < y.pixels(); ++k) {
    const auto [top, bottom] = rows.InputsUnder(k / y.w, x.h);
    const auto [left, right] = columns.InputsUnder(k % y.w, x.w);
    for (int64_t h = top; h < bottom; h += rows.dilation) {
      for (int64_t w = left; w < right; w += columns.dilation) windows[k].push_back(h * x.w + w);
    }
  }
  return windows;
}

Links Reversed(const Links& windows, int64_t pixels) {
  Links reversed(pixels);
  for (int64_t k = 0; k < std::ssize(windows); ++k) {
    for (const int64_t pixel : windows[k]) reversed[pixel].push_back(k);
  }
  return reversed;
}

double Overlap(const Operation& operation) {
  const auto [rows, columns] = Slides::Of(operation);
  const int64_t down = std::min(rows.size, (rows.span() + rows.stride - 1) / rows.stride);
  const int64_t across =
      std::min(columns.size, (columns.span() + columns.stride - 1) / columns.stride);
  return static_cast<double>(down * across);
}

Values DivisorsOf(const Operation& operation, const Links& windows) {
  const int64_t whole = operation.attributes().exclude_padding() ? 0 : Slides::Of(operation).taps();
  Values divisors;
  for (const std::vector<int64_t>& pixels : windows)
    divisors.push_back(static_cast<double>(std::max(whole, std::ssize(pixels))));
  return divisors;
}

Reach::Reach(const Slides& window, const Nchw& x, const Nchw& y, bool from_x)
    : taps_(window.taps()) {
  const auto along = [from_x](const Slide& slide, int64_t inputs, int64_t outputs, Join step) {
    Joins joins(from_x ? inputs : outputs);
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < slide.size; ++tap) {
        const int64_t input = slide.InputAt(output, tap);
        if (input < 0 || input >= inputs) continue;
        joins[from_x ? input : output].push_back(
            {(from_x ? output : input) * step.pixel, tap * step.tap});
      }
    }
    return joins;
  };
  rows_ = along(window.rows, x.h, y.h, {from_x ? y.w : x.w, window.columns.size});
  columns_ = along(window.columns, x.w, y.w, {1, 1});
}

}  // namespace zooparity::audit
