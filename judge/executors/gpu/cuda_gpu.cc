#include <cuda_runtime_api.h>

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "judge/executors/gpu/gpu.h"

namespace zooparity::gpu_audit {
namespace {

absl::Status Tried(const char* action, cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  // Or the next launch would be blamed for it.
  cudaGetLastError();
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kUnavailable,
          absl::StrCat(action, ": ", cudaGetErrorString(error))};
}

class CudaGpu final : public Gpu {
 public:
  absl::StatusOr<size_t> FreeBytes() override {
    size_t free = 0, total = 0;
    RETURN_IF_ERROR(Tried("asking for its memory", cudaMemGetInfo(&free, &total)));
    return free;
  }

  absl::StatusOr<double> Fp64Rate() override {
    // Most generations have so many fp32 lanes, and a fused multiply-add counts twice.
    constexpr double kOperationsPerClock = 2 * 128;
    int device = 0, multiprocessors = 0, kilohertz = 0, ratio = 1;
    RETURN_IF_ERROR(Tried("asking for its speed", cudaGetDevice(&device)));
    for (const auto& [value, attribute] :
         {std::pair(&multiprocessors, cudaDevAttrMultiProcessorCount),
          {&kilohertz, cudaDevAttrClockRate},
          {&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio}}) {
      RETURN_IF_ERROR(
          Tried("asking for its speed", cudaDeviceGetAttribute(value, attribute, device)));
    }
    return kOperationsPerClock * multiprocessors * 1e3 * kilohertz / ratio;
  }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    void* memory = nullptr;
    RETURN_IF_ERROR(Tried("allocating", cudaMalloc(&memory, bytes)));
    return Memory(static_cast<std::byte*>(memory), cudaFree);
  }

  absl::StatusOr<Memory> Map(const std::string& handle) override {
    cudaIpcMemHandle_t shared{};
    handle.copy(shared.reserved, sizeof shared.reserved);
    void* memory = nullptr;
    RETURN_IF_ERROR(Tried("mapping the recorder's memory",
                          cudaIpcOpenMemHandle(&memory, shared, cudaIpcMemLazyEnablePeerAccess)));
    return Memory(static_cast<std::byte*>(memory), cudaIpcCloseMemHandle);
  }

  absl::StatusOr<Memory> AllocateOnHost(size_t bytes) override {
    void* memory = nullptr;
    RETURN_IF_ERROR(Tried("allocating", cudaHostAlloc(&memory, bytes, cudaHostAllocMapped)));
    return Memory(static_cast<std::byte*>(memory), cudaFreeHost);
  }

  Memory Pin(std::span<std::byte> host) override {
    const cudaError_t error = cudaHostRegister(host.data(), host.size(), cudaHostRegisterReadOnly);
    return Tried("pinning", error).ok() ? Memory(host.data(), cudaHostUnregister) : nullptr;
  }

  absl::Status Upload(int lane, std::span<const std::byte> from, std::byte* to) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, StreamOf(lane));
    return Tried("uploading",
                 cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, stream));
  }

  absl::Status Start(int lane, const Launch& launch) override {
    ASSIGN_OR_RETURN(cudaStream_t stream, StreamOf(lane));
    launch.start(launch, stream);
    return Tried("launching a kernel", cudaGetLastError());
  }

  absl::Status Finish() override { return Tried("running kernels", cudaDeviceSynchronize()); }

 private:
  absl::StatusOr<cudaStream_t> StreamOf(int lane) {
    if (!streams_.contains(lane)) {
      cudaStream_t stream = nullptr;
      RETURN_IF_ERROR(Tried("creating a stream", cudaStreamCreate(&stream)));
      streams_[lane].reset(stream, cudaStreamDestroy);
    }
    return streams_[lane].get();
  }

  std::map<int, std::shared_ptr<CUstream_st>> streams_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu>> OpenGpu(int device) {
  // Without a driver, the other calls complain that it is too old.
  if (int driver = 0; cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return absl::UnavailableError("this machine has no NVIDIA driver");
  RETURN_IF_ERROR(Tried("starting it", cudaSetDevice(device)));
  // A side may be using every core meanwhile.
  RETURN_IF_ERROR(Tried("starting it", cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)));
  return std::make_unique<CudaGpu>();
}

}  // namespace zooparity::gpu_audit
