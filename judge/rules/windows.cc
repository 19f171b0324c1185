#include "judge/rules/windows.h"

namespace zooparity::audit {

Links LinksOf(const Windowing& windowing, Direction direction) {
  const bool is_forward = direction == Direction::kForward;
  Links links(windowing.To(direction).pixels());
  for (int64_t k = 0; k < windowing.y.pixels(); ++k) {
    windowing.slides.ForEachUnder(k, windowing.x, windowing.y, [&](int64_t i, int64_t /*tap*/) {
      links[is_forward ? k : i].push_back(is_forward ? i : k);
    });
  }
  return links;
}

}  // namespace zooparity::audit
