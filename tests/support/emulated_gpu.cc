// A GPU made of the host's memory and plain loops, for the judge's tests. The environment can give
// it faults: see emulated_gpu.h.

#include "tests/support/emulated_gpu.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string>

#include "core/base/file.h"
#include "core/base/shared_memory.h"
#include "core/base/status_macros.h"
#include "judge/executors/gpu/gpu.h"

namespace zooparity::gpu_audit {
namespace {

int64_t Setting(const char* name, int64_t otherwise) {
  const char* const value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoll(value);
}

class EmulatedGpu final : public Gpu {
 public:
  absl::StatusOr<size_t> FreeBytes() override { return Setting(kEmulatedFreeBytes, INT64_MAX); }
  absl::StatusOr<double> Fp64Rate() override { return INFINITY; }

  absl::StatusOr<Memory> Allocate(size_t bytes) override {
    Memory memory(static_cast<std::byte*>(std::malloc(bytes)), std::free);
    // NaNs, for a kernel that reads what none has written.
    std::memset(memory.get(), 0xff, bytes);
    return memory;
  }
  // A handle is the path of a file.
  absl::StatusOr<Memory> Map(const std::string& handle) override {
    ASSIGN_OR_RETURN(const File file, File::Open(handle));
    ASSIGN_OR_RETURN(const Mapping mapping, Mapping::Create(file.descriptor(), file.size(),
                                                            Mapping::Access::kReadOnDemand));
    return Memory(mapping.bytes().data(), [mapping](std::byte*) {});
  }
  absl::StatusOr<Memory> AllocateOnHost(size_t bytes) override { return Allocate(bytes); }
  Memory Pin(std::span<std::byte> host) override {
    return {host.data(), [](std::byte*) {}};
  }

  absl::Status Upload(int lane, std::span<const std::byte> from, std::byte* to) override {
    std::memcpy(to, from.data(), from.size());
    // Such is a recording's parcel, which begins with a tensor.
    if (Setting(kEmulatedFlipsBits, 0) != 0 && from.size() > (1 << 16) && lane == 0)
      to[0] ^= std::byte{1};
    return absl::OkStatus();
  }

  absl::Status Start(int /*lane*/, const Launch& launch) override {
    if (++launches_ > Setting(kEmulatedLaunchesBeforeFailure, INT64_MAX))
      return absl::UnavailableError("it has fallen off the bus");
    launch.start(launch, nullptr);
    return absl::OkStatus();
  }

  absl::Status Finish() override { return absl::OkStatus(); }

 private:
  int64_t launches_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Gpu>> OpenGpu(int /*device*/) {
  return std::make_unique<EmulatedGpu>();
}

}  // namespace zooparity::gpu_audit
