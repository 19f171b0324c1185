#ifndef ZOOPARITY_BACKENDS_CUDNN_LAUNCHED_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_LAUNCHED_KERNELS_H_

#include <functional>
#include <string>
#include <vector>

#include "backends/cudnn/status.h"

namespace zooparity::cudnn {

// The mangled names of the kernels that `queue` puts on the stream. None of them runs. It needs a
// driver of CUDA 12.3 or later.
absl::StatusOr<std::vector<std::string>> KernelsLaunchedBy(
    cudaStream_t stream, const std::function<absl::Status()>& queue);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_LAUNCHED_KERNELS_H_
