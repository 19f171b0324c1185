#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_CONVOLUTIONS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_CONVOLUTIONS_H_

#include <vector>

#include "judge/bounds/recorded.h"
#include "judge/rules/windows.h"

// The passes of a convolution, worked out in full. All results are in row-major order.

namespace zooparity::audit {

// For each element: the sum of its terms, and the sum of their squares.
struct ImageTerms {
  Values sums, squares;
};

ImageTerms ConvolveInFull(const Recorded& source, const Recorded& filters,
                          const Windowing& windowing, Direction direction);

// `filters` is the shape of the result.
std::vector<FilterTerms> CorrelateInFull(const Recorded& x, const Recorded& dy, const Nchw& filters,
                                         const Windowing& windowing);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_CONVOLUTIONS_H_
