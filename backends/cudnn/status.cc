#include "backends/cudnn/status.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace zooparity::cudnn {
namespace {

// The program has no code that this GPU and its driver can run, which is no fault of a kernel.
bool LacksCode(cudaError_t error) {
  return error == cudaErrorNoKernelImageForDevice || error == cudaErrorUnsupportedPtxVersion ||
         error == cudaErrorJitCompilerNotFound || error == cudaErrorJitCompilationDisabled;
}

}  // namespace

absl::Status ToStatus(cudaError_t error, absl::string_view call) {
  if (error == cudaSuccess) return absl::OkStatus();
  const std::string message =
      absl::StrCat(call, ": ", cudaGetErrorString(error), " (CUDA error ", error, ")");
  if (LacksCode(error)) return absl::UnavailableError(message);
  return error == cudaErrorMemoryAllocation ? absl::ResourceExhaustedError(message)
                                            : absl::InternalError(message);
}

absl::Status ToStatus(const Launch& launch, absl::string_view call) {
  if (launch.error == cudaSuccess) return absl::OkStatus();
  return ToStatus(launch.error, absl::StrCat("launching ", absl::StripPrefix(call, "Launch"), "<<<",
                                             launch.blocks, ", ", launch.threads, ">>>"));
}

absl::Status ToStatus(cudnnStatus_t error, absl::string_view call) {
  if (error == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  std::array<char, 1024> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  const std::string message =
      absl::StrCat(call, ": ", cudnnGetErrorString(error), " ", detail.data());
  if (error == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
      error == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED) {
    return absl::ResourceExhaustedError(message);
  }
  if (CUDNN_STATUS_CATEGORY(error) == CUDNN_STATUS_NOT_SUPPORTED)
    return absl::UnimplementedError(message);
  return absl::InternalError(message);
}

absl::Status ToStatus(cublasStatus_t error, absl::string_view call) {
  if (error == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  const std::string message = absl::StrCat(call, ": ", cublasGetStatusString(error));
  if (error == CUBLAS_STATUS_ALLOC_FAILED) return absl::ResourceExhaustedError(message);
  if (error == CUBLAS_STATUS_NOT_SUPPORTED) return absl::UnimplementedError(message);
  if (error == CUBLAS_STATUS_ARCH_MISMATCH) return absl::UnavailableError(message);
  return absl::InternalError(message);
}

}  // namespace zooparity::cudnn
