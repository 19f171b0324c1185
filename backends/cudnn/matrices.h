#ifndef ZOOPARITY_BACKENDS_CUDNN_MATRICES_H_
#define ZOOPARITY_BACKENDS_CUDNN_MATRICES_H_

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

struct Factor {
  Memory matrix;
  cublasOperation_t transposition = CUBLAS_OP_N;
};

// product = left * right: row-major matrices, or batches of them. It names the kernel.
void ThenMultiply(KernelBuilder& kernel, const Factor& left, const Factor& right,
                  const Memory& product);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_MATRICES_H_
