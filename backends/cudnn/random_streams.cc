#include "backends/cudnn/random_streams.h"

#include <memory>
#include <utility>
#include <vector>

#include "backends/cudnn/gpu.h"
#include "backends/cudnn/kernels.h"
#include "backends/cudnn/status.h"
#include "core/base/status_macros.h"
#include "core/recording/fingerprint.h"

namespace zooparity::cudnn {
namespace {

constexpr int64_t kWords = 1 << 14;
constexpr size_t kBytes = kWords * sizeof(uint32_t);

absl::StatusOr<uint64_t> FingerprintOfDraw(Generator generator, uint64_t seed, unsigned blocks) {
  void* words = nullptr;
  RETURN_IF_ERROR(CALL(cudaMalloc, &words, kBytes));
  const std::shared_ptr<void> owner(words, cudaFree);
  // Or a kernel that wrote nothing would show the draw before.
  RETURN_IF_ERROR(CALL(cudaMemset, words, 0, kBytes));
  RETURN_IF_ERROR(
      CALL(LaunchDraw, nullptr, blocks, generator, seed, kWords, static_cast<uint32_t*>(words)));
  std::vector<std::byte> copy(kBytes);
  RETURN_IF_ERROR(CALL(cudaMemcpy, copy.data(), words, kBytes, cudaMemcpyDeviceToHost));
  return Fingerprint(copy.data(), kBytes);
}

}  // namespace

absl::StatusOr<v1::DrawRandomStreamsResponse> DrawOnEachGpu(uint64_t seed) {
  int devices = 0;
  RETURN_IF_ERROR(CALL(cudaGetDeviceCount, &devices));
  v1::DrawRandomStreamsResponse response;
  for (int device = 0; device < devices; ++device) {
    RETURN_IF_ERROR(CALL(cudaSetDevice, device));
    RETURN_IF_ERROR(CheckBuildCovers(device));
    for (const auto& [generator, name] : {std::pair(Generator::kPhilox, "cuRAND Philox"),
                                          std::pair(Generator::kXorwow, "cuRAND XORWOW"),
                                          std::pair(Generator::kMrg32k3a, "cuRAND MRG32k3a")}) {
      for (const unsigned blocks : {64, 64, 7}) {
        ASSIGN_OR_RETURN(const uint64_t fingerprint, FingerprintOfDraw(generator, seed, blocks));
        v1::DrawRandomStreamsResponse::Draw& draw = *response.add_draws();
        draw.set_generator(name);
        draw.set_device(device);
        draw.set_seed(seed);
        draw.set_fingerprint(fingerprint);
      }
    }
  }
  return response;
}

}  // namespace zooparity::cudnn
