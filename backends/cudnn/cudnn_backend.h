#ifndef ZOOPARITY_BACKENDS_CUDNN_CUDNN_BACKEND_H_
#define ZOOPARITY_BACKENDS_CUDNN_CUDNN_BACKEND_H_

#include <memory>

#include "backends/backend.h"
#include "backends/worker/options.h"

namespace zooparity::cudnn {

absl::StatusOr<std::unique_ptr<Backend>> Create(const OptionValues& options);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_CUDNN_BACKEND_H_
