#ifndef ZOOPARITY_CORE_PROGRAM_MIXED_PRECISION_H_
#define ZOOPARITY_CORE_PROGRAM_MIXED_PRECISION_H_

#include "zooparity/program.pb.h"

namespace zooparity {

// The same step as frameworks run it under autocast. Products are computed in `narrow`, and what
// follows them stays so until an operation needs more bits. Weights, statistics, the loss and the
// updates keep their type. Gradients are `loss_scale` times too large until they reach an update.
Program InMixedPrecision(Program step, DataType narrow, double loss_scale = 1);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_MIXED_PRECISION_H_
