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
  const std::array<int64_t, 3> in = x.volume(), out = y.volume(), to = from_x ? out : in;
  const int64_t width = window.columns.size;
  const Joins rows = along(window.rows, in[1], out[1], {to[2], width});
  for (const std::vector<Join>& layer :
       along(window.depth, in[0], out[0], {to[1] * to[2], window.rows.size * width})) {
    for (const std::vector<Join>& row : rows) {
      std::vector<Join>& line = lines_.emplace_back();
      for (const Join& a : layer) {
        for (const Join& b : row) line.push_back({a.pixel + b.pixel, a.tap + b.tap});
      }
    }
  }
  columns_ = along(window.columns, in[2], out[2], {1, 1});
}

}  // namespace zooparity::audit
