#ifndef ZOOPARITY_BACKENDS_AUDIT_TRANSFORMS_H_
#define ZOOPARITY_BACKENDS_AUDIT_TRANSFORMS_H_

#include "backends/audit/rules.h"

// An FFT or Winograd kernel mixes all the pixels of a tile, so an element inherits the rounding
// error of its largest neighbours even where its own terms are zero. The tiles are the library's
// secret, so each plane counts as one. These add that error to the bounds of a convolution's
// passes, and do nothing for a direct kernel.

namespace zooparity::audit {

void AllowForwardTransform(const Evidence& evidence, Expectation& y);
void AllowBackwardDataTransform(const Evidence& evidence, Expectation& dx);
void AllowBackwardWeightsTransform(const Evidence& evidence, Expectation& dweight);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_TRANSFORMS_H_
