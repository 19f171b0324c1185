#ifndef ZOOPARITY_BACKENDS_CUDNN_BROADCAST_H_
#define ZOOPARITY_BACKENDS_CUDNN_BROADCAST_H_

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

// `y` has the layout of x. The operand is repeated along its axes of length 1.
absl::Status ThenCombine(KernelBuilder& kernel, cudnnOpTensorOp_t operation, const Memory& x,
                         const Memory& operand, const Memory& y);

// `terms` is row-major, and each of its rows is as long as `sums`.
void ThenSumRows(KernelBuilder& kernel, const Memory& terms, const Memory& sums);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_BROADCAST_H_
