#include "judge/rules/windows.h"

namespace zooparity::audit {

Links LinksOf(const Windowing& windowing, Direction direction) {
  const auto& [slides, x, y] = windowing;
  const bool is_forward = direction == Direction::kForward;
  Links links(windowing.To(direction).pixels());
  for (int64_t k = 0; k < y.pixels(); ++k) {
    const auto [top, bottom] = slides.rows.InputsUnder(k / y.w, x.h);
    const auto [left, right] = slides.columns.InputsUnder(k % y.w, x.w);
    for (int64_t h = top; h < bottom; h += slides.rows.dilation) {
      for (int64_t w = left; w < right; w += slides.columns.dilation)
        links[is_forward ? k : h * x.w + w].push_back(is_forward ? h * x.w + w : k);
    }
  }
  return links;
}

}  // namespace zooparity::audit
