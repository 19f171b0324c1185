#include "judge/executors/cpu/windows.h"

namespace zooparity::audit {

Reach::Reach(const Windowing& windowing, Direction direction) : taps_(windowing.slides.taps()) {
  const auto& [window, x, y] = windowing;
  const bool from_x = direction == Direction::kForward;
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
