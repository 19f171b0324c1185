#ifndef ZOOPARITY_JUDGE_RULES_WINDOWS_H_
#define ZOOPARITY_JUDGE_RULES_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "core/program/shape.h"
#include "judge/rules/kernel.h"

namespace zooparity::audit {

// The windows of a pooling or a convolution, with the shapes that they slide over and give.
struct Windowing {
  const Nchw& From(Direction direction) const { return direction == Direction::kForward ? x : y; }
  const Nchw& To(Direction direction) const { return direction == Direction::kForward ? y : x; }

  Slides slides;
  Nchw x, y;
};

// For each pixel of one plane, some pixels of another.
using Links = std::vector<std::vector<int64_t>>;

// Forward: the pixels under each window, in row-major order and without the padding. Backward: the
// windows over each pixel.
Links LinksOf(const Windowing& windowing, Direction direction);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_WINDOWS_H_
