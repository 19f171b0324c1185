#ifndef ZOOPARITY_CORE_PROGRAM_FUSION_H_
#define ZOOPARITY_CORE_PROGRAM_FUSION_H_

#include "zooparity/program.pb.h"

namespace zooparity {

// The same step with the kernels that frameworks deploy: a convolution with its inference batch
// norm, residual sum and activation, and a batch norm with its ReLU. Only results that nothing else
// reads are fused away. Those that remain keep their names, so they can be compared with an unfused
// side's.
Program Fused(Program step);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_FUSION_H_
