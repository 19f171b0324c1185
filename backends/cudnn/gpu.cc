#include "backends/cudnn/gpu.h"

#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/cudnn/kernels.h"

namespace zooparity::cudnn {
namespace {

absl::Status CheckPresent(int device) {
  int driver = 0;
  // Without a driver, the other calls complain that it is too old.
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::UnavailableError("this machine has no NVIDIA driver, so no GPU can be used");
  }
  int count = 0;
  if (const cudaError_t error = cudaGetDeviceCount(&count); error != cudaSuccess) {
    return absl::UnavailableError(absl::StrCat("no GPU can be used: ", cudaGetErrorString(error)));
  }
  if (device >= count) {
    return absl::UnavailableError(
        absl::StrCat("there is no GPU ", device, "; the last is ", count - 1));
  }
  return absl::OkStatus();
}

std::vector<Patches> InLaunches(std::span<const Patch> patches) {
  std::vector<Patches> launches;
  for (const Patch& patch : patches) {
    if (launches.empty() || launches.back().count == Patches::kMost) launches.emplace_back();
    launches.back().each[launches.back().count++] = patch;
  }
  return launches;
}

}  // namespace

absl::Status CheckBuildCovers(int device) {
  const Launch launch = LaunchOccupy(cudaStreamPerThread, 1, 0);
  absl::Status status = ToStatus(launch, "the first kernel");
  if (!absl::IsUnavailable(status)) return status;
  cudaDeviceProp gpu{};
  RETURN_IF_ERROR(CALL(cudaGetDeviceProperties, &gpu, device));
  return absl::UnavailableError(absl::StrCat(
      "this build of zooparity has no code that runs on GPU ", device, " (", gpu.name, "): ",
      cudaGetErrorString(launch.error), ". Build it with -DCMAKE_CUDA_ARCHITECTURES=", gpu.major,
      gpu.minor, launch.error == cudaErrorUnsupportedPtxVersion ? ", or update the driver" : ""));
}

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Open(const Settings& settings) {
  // The side's options decide the arithmetic, not whatever the server's shell had set.
  for (const char* name : {"NVIDIA_TF32_OVERRIDE", "CUBLAS_EMULATE_SINGLE_PRECISION"})
    unsetenv(name);
  RETURN_IF_ERROR(CheckPresent(settings.device));
  std::unique_ptr<Gpu> gpu(new Gpu(settings));
  RETURN_IF_ERROR(gpu->CreateHandles());
  return gpu;
}

absl::Status Gpu::CreateHandles() {
  RETURN_IF_ERROR(CALL(cudaSetDevice, settings_.device));
  // Another side may be using every core while this one waits for a copy.
  RETURN_IF_ERROR(CALL(cudaSetDeviceFlags, cudaDeviceScheduleBlockingSync));
  RETURN_IF_ERROR(CALL(cudaGetDeviceProperties, &properties_, settings_.device));
  // An older GPU has no TF32 to use, and so is held to fp32's bound.
  if (properties_.major < 8) settings_.tf32 = false;
  // Before the libraries start, or their error would hide the cause.
  RETURN_IF_ERROR(CheckBuildCovers(settings_.device));
  ASSIGN_OR_RETURN(stream_, Make(cudaStreamCreate, cudaStreamDestroy));
  ASSIGN_OR_RETURN(cudnn_, Make(cudnnCreate, cudnnDestroy));
  ASSIGN_OR_RETURN(cublas_, Make(cublasCreate, cublasDestroy));
  RETURN_IF_ERROR(CALL(cudnnSetStream, cudnn(), stream()));
  RETURN_IF_ERROR(CALL(cublasSetStream, cublas(), stream()));
  const int math = settings_.tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH;
  // Or it may add the parts of a long sum in 16 bits.
  return CALL(cublasSetMathMode, cublas(),
              static_cast<cublasMath_t>(math | CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
}

absl::StatusOr<Device::Memory> Gpu::Allocate(size_t bytes) {
  if (bytes == 0) return Memory();
  void* memory = nullptr;
  RETURN_IF_ERROR(CALL(cudaMalloc, &memory, bytes));
  return Memory(static_cast<std::byte*>(memory), cudaFree);
}

absl::StatusOr<Device::Memory> Gpu::Expose(std::span<std::byte> host) {
  RETURN_IF_ERROR(CALL(cudaHostRegister, host.data(), host.size(), cudaHostRegisterMapped));
  const Memory registration(host.data(), cudaHostUnregister);
  void* address = nullptr;
  RETURN_IF_ERROR(CALL(cudaHostGetDevicePointer, &address, host.data(), 0));
  return Memory(registration, static_cast<std::byte*>(address));
}

Device::Memory Gpu::Pin(std::span<std::byte> host) {
  if (cudaHostRegister(host.data(), host.size(), cudaHostRegisterDefault) == cudaSuccess)
    return {host.data(), cudaHostUnregister};
  // Or the next launch would be blamed for it.
  cudaGetLastError();
  return nullptr;
}

absl::Status Gpu::Copy(const std::byte* from, std::byte* to, size_t bytes) {
  if (from == to) return absl::OkStatus();
  RETURN_IF_ERROR(CALL(cudaSetDevice, settings_.device));
  return CALL(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDefault, stream());
}

absl::Status Gpu::FillAll(std::span<const Patch> patches) {
  for (const Patches& some : InLaunches(patches)) RETURN_IF_ERROR(CALL(LaunchFill, stream(), some));
  return absl::OkStatus();
}

absl::Status Gpu::AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) {
  return CALL(LaunchFingerprint, stream(), memory, bytes, sum);
}

absl::Status Gpu::AddMismatches(std::span<const Patch> patches) {
  for (const Patches& some : InLaunches(patches))
    RETURN_IF_ERROR(CALL(LaunchMismatches, stream(), some));
  return absl::OkStatus();
}

absl::Status Gpu::Signal(uint64_t* address, uint64_t value) {
  return CALL(LaunchSignal, stream(), address, value);
}

absl::Status Gpu::MarkTime() {
  if (marks_ == events_.size()) {
    ASSIGN_OR_RETURN(Owned<cudaEvent_t> event,
                     (Make<cudaEvent_t, cudaError_t>(cudaEventCreate, cudaEventDestroy)));
    events_.push_back(std::move(event));
  }
  return CALL(cudaEventRecord, events_[marks_++].get(), stream());
}

absl::StatusOr<std::vector<double>> Gpu::TakeIntervals() {
  std::vector<double> intervals;
  for (size_t i = 1, marks = std::exchange(marks_, 0); i < marks; ++i) {
    float milliseconds = 0;
    RETURN_IF_ERROR(
        CALL(cudaEventElapsedTime, &milliseconds, events_[i - 1].get(), events_[i].get()));
    intervals.push_back(milliseconds / 1000);
  }
  return intervals;
}

absl::Status Gpu::Finish() { return CALL(cudaStreamSynchronize, stream()); }

absl::Status Gpu::Occupy(int groups, std::chrono::microseconds duration) {
  constexpr int64_t kCyclesPerMicrosecond = 1500;
  RETURN_IF_ERROR(CALL(cudaSetDevice, settings_.device));
  RETURN_IF_ERROR(
      CALL(LaunchOccupy, cudaStreamPerThread, groups, duration.count() * kCyclesPerMicrosecond));
  return CALL(cudaStreamSynchronize, cudaStreamPerThread);
}

}  // namespace zooparity::cudnn
