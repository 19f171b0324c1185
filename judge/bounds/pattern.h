#ifndef ZOOPARITY_JUDGE_BOUNDS_PATTERN_H_
#define ZOOPARITY_JUDGE_BOUNDS_PATTERN_H_

#include <vector>

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// What the errors of a result that failed its audit have in common. It hints at the bug.
struct Pattern {
  v1::ErrorPattern kind = v1::ERROR_PATTERN_UNSPECIFIED;
  // For a constant factor.
  double factor = 1;
  // For a narrower format: whether the result itself is narrow, and not only the factors in it.
  bool narrow_result = false;
  // The smallest box that holds every wrong element: its first and last coordinate on each axis.
  Shape first;
  Shape last;
  // See v1.Finding.
  std::vector<v1::ErrorMap> maps;
};

// For a result that is beyond its bound or not finite. `expected` is whole.
Pattern FindPattern(const Recorded& recorded, const Tensor& tensor, const Expectation& expected,
                    const Rounding& rounding);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_PATTERN_H_
