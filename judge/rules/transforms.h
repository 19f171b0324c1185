#ifndef ZOOPARITY_JUDGE_RULES_TRANSFORMS_H_
#define ZOOPARITY_JUDGE_RULES_TRANSFORMS_H_

#include "judge/bounds/expectation.h"

// An FFT or Winograd kernel mixes all the pixels of a tile, so an element inherits the rounding
// error of its largest neighbours even where its own terms are zero. The tiles are the library's
// secret, so each plane counts as one. These give what that adds to the bounds in each plane of a
// convolution's result, by sample and then by channel; for a direct kernel, nothing.

namespace zooparity::audit {

Values ForwardTransformBounds(const Evidence& evidence);
Values BackwardDataTransformBounds(const Evidence& evidence);
Values BackwardWeightsTransformBounds(const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_TRANSFORMS_H_
