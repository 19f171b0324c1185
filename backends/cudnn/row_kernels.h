#ifndef ZOOPARITY_BACKENDS_CUDNN_ROW_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_ROW_KERNELS_H_

#include <cstdint>

#include "backends/cudnn/kernels.h"

// For a row-major matrix with a row for each token. cuDNN's calls would take each row for an image
// of one pixel, and their sums then take several times as long as a transformer's products.

namespace zooparity::cudnn {

struct Rows {
  Elements elements;
  int64_t count, length;
};

// `y` may be the rows themselves.
Launch LaunchAddToRows(cudaStream_t stream, const Rows& rows, Elements addend, Elements y);

// `sums` gets one row for each of `parts` stretches of rows. The order of the terms is fixed.
Launch LaunchSumRows(cudaStream_t stream, const Rows& rows, int parts, Elements sums);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ROW_KERNELS_H_
