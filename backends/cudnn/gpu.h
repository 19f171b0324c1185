#ifndef ZOOPARITY_BACKENDS_CUDNN_GPU_H_
#define ZOOPARITY_BACKENDS_CUDNN_GPU_H_

#include <memory>
#include <optional>
#include <vector>

#include "backends/backend.h"
#include "backends/cudnn/status.h"

namespace zooparity::cudnn {

struct Settings {
  int device = 0;
  bool tf32 = false;
  bool deterministic = false;
  bool channels_last = false;
  bool strict = false;
  // "auto", "fft", "winograd" or a number.
  std::string engine;
  // The most workspace that a convolution's engine may have. Default: an eighth of the GPU's
  // memory.
  std::optional<int64_t> workspace_bytes;
};

// Launches a kernel on the current GPU, which is `device`. Unavailable, with the remedy, if this
// build has no code for it.
absl::Status CheckBuildCovers(int device);

// One GPU with one stream, and the libraries' handles bound to that stream.
class Gpu final : public Device {
 public:
  // Unavailable, with the reason, where there is no driver or no such GPU.
  static absl::StatusOr<std::unique_ptr<Gpu>> Open(const Settings& settings);

  const Settings& settings() const { return settings_; }
  const cudaDeviceProp& properties() const { return properties_; }
  // It never depends on free memory, which would change the engines, and so the bits.
  int64_t workspace_limit() const {
    return settings_.workspace_bytes.value_or(properties_.totalGlobalMem / 8);
  }
  cudaStream_t stream() const { return stream_.get(); }
  cudnnHandle_t cudnn() const { return cudnn_.get(); }
  cublasHandle_t cublas() const { return cublas_.get(); }

  Padding padding() const override { return {.strict = settings_.strict}; }
  std::optional<int> gpu() const override { return settings_.device; }
  absl::StatusOr<Memory> Allocate(size_t bytes) override;
  absl::StatusOr<Memory> Mirror(std::span<std::byte> host) override {
    return Allocate(host.size());
  }
  absl::StatusOr<Memory> Expose(std::span<std::byte> host) override;
  Memory Pin(std::span<std::byte> host) override;
  absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) override;
  absl::Status FillAll(std::span<const Patch> patches) override;
  absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) override;
  absl::Status AddMismatches(std::span<const Patch> patches) override;
  absl::Status Signal(uint64_t* address, uint64_t value) override;
  absl::Status MarkTime() override;
  absl::Status Finish() override;
  absl::StatusOr<std::vector<double>> TakeIntervals() override;
  absl::Status Occupy(int groups, std::chrono::microseconds duration) override;

 private:
  explicit Gpu(Settings settings) : settings_(std::move(settings)) {}
  absl::Status CreateHandles();

  Settings settings_;
  cudaDeviceProp properties_{};
  Owned<cudaStream_t> stream_;
  Owned<cudnnHandle_t> cudnn_;
  Owned<cublasHandle_t> cublas_;
  // Kept from step to step. The first `marks_` are in use.
  std::vector<Owned<cudaEvent_t>> events_;
  size_t marks_ = 0;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_GPU_H_
