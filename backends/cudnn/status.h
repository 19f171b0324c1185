#ifndef ZOOPARITY_BACKENDS_CUDNN_STATUS_H_
#define ZOOPARITY_BACKENDS_CUDNN_STATUS_H_

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>

#include "backends/cudnn/kernels.h"
#include "core/base/status_macros.h"

namespace zooparity::cudnn {

// `call` says what was tried.
absl::Status ToStatus(cudaError_t error, absl::string_view call);
absl::Status ToStatus(cudnnStatus_t error, absl::string_view call);
absl::Status ToStatus(cublasStatus_t error, absl::string_view call);
absl::Status ToStatus(const Launch& launch, absl::string_view call);

// Calls a function of CUDA, cuDNN or cuBLAS, and gives a status that names it.
#define CALL(function, ...) ::zooparity::cudnn::ToStatus(function(__VA_ARGS__), #function)

// A handle or descriptor that destroys itself. Shared, so that a kernel's closure can hold it.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <typename Handle, typename Error>
absl::StatusOr<Owned<Handle>> Make(Error (*create)(Handle*), Error (*destroy)(Handle)) {
  Handle handle = nullptr;
  RETURN_IF_ERROR(ToStatus(create(&handle), "creating a handle"));
  return Owned<Handle>(handle, destroy);
}

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_STATUS_H_
