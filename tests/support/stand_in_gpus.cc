// A worker that stands in for a backend on several GPUs, with the reference kernels. The folder
// $STAND_IN_GPUS has a file for each GPU, named by its index, whose word says how that GPU behaves:
//
//   healthy      as the reference does
//   dead         it does not start
//   wrong        the first ReLU is wrong in each run
//   wrong-once   likewise in one run, after which the GPU is healthy
//   flaky        likewise in every other run

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/reference/reference_backend.h"
#include "backends/worker/worker.h"

namespace zooparity {
namespace {

class StandInGpu final : public Device {
 public:
  explicit StandInGpu(int index) : index_(index) {}

  std::optional<int> gpu() const override { return index_; }

  Padding padding() const override { return host_.padding(); }
  absl::StatusOr<Memory> Allocate(size_t bytes) override { return host_.Allocate(bytes); }
  absl::StatusOr<Memory> Mirror(std::span<std::byte> host) override { return host_.Mirror(host); }
  absl::StatusOr<Memory> Expose(std::span<std::byte> host) override { return host_.Expose(host); }
  absl::Status Copy(const std::byte* from, std::byte* to, size_t bytes) override {
    return host_.Copy(from, to, bytes);
  }
  absl::Status FillAll(std::span<const Patch> patches) override { return host_.FillAll(patches); }
  absl::Status AddFingerprint(const std::byte* memory, size_t bytes, uint64_t* sum) override {
    return host_.AddFingerprint(memory, bytes, sum);
  }
  absl::Status AddMismatches(std::span<const Patch> patches) override {
    return host_.AddMismatches(patches);
  }
  absl::Status Signal(uint64_t* address, uint64_t value) override {
    return host_.Signal(address, value);
  }
  absl::Status MarkTime() override { return host_.MarkTime(); }
  absl::Status Finish() override { return host_.Finish(); }
  absl::StatusOr<std::vector<double>> TakeIntervals() override { return host_.TakeIntervals(); }
  absl::Status Occupy(int groups, std::chrono::microseconds duration) override {
    return host_.Occupy(groups, duration);
  }

 private:
  const int index_;
  HostDevice host_{/*strict=*/false};
};

std::string WordIn(const std::filesystem::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

// Moves the GPU on to its next run.
bool StrikesNow(const std::filesystem::path& file) {
  const std::string word = WordIn(file);
  if (word == "wrong-once") std::ofstream(file) << "healthy";
  if (word == "flaky") std::ofstream(file) << "flaky-at-rest";
  if (word == "flaky-at-rest") std::ofstream(file) << "flaky";
  return word == "wrong" || word == "wrong-once" || word == "flaky";
}

class StandInBackend final : public Backend {
 public:
  StandInBackend(int index, std::filesystem::path file) : device_(index), file_(std::move(file)) {}

  Facts Environment() const override { return {{"device", "Stand-in GPU"}}; }
  Device& device() override { return device_; }

  absl::StatusOr<Kernel> Prepare(const Problem& problem) override {
    absl::StatusOr<Kernel> kernel = reference_.Prepare(problem);
    if (!kernel.ok() || problem.operation.opcode() != RELU) return kernel;
    if (!first_relu_) first_relu_ = problem.index;
    if (problem.index != first_relu_) return kernel;
    kernel->run = [this, healthy = kernel->run](const Kernel::Buffers& buffers) {
      absl::Status ran = healthy(buffers);
      if (StrikesNow(file_)) *reinterpret_cast<double*>(buffers.outputs[0]) += 1;
      return ran;
    };
    return kernel;
  }

 private:
  StandInGpu device_;
  reference::ReferenceBackend reference_;
  const std::filesystem::path file_;
  std::optional<int> first_relu_;
};

// Like CUDA, it counts only the GPU that CUDA_VISIBLE_DEVICES names, if that names one.
absl::StatusOr<std::unique_ptr<Backend>> Create(const OptionValues& options) {
  const char *const folder = std::getenv("STAND_IN_GPUS"), *const visible =
                                                               std::getenv("CUDA_VISIBLE_DEVICES");
  const auto file_of = [&](int gpu) {
    return std::filesystem::path(folder) / absl::StrCat(gpu + (visible ? std::atoi(visible) : 0));
  };
  int count = 0;
  while (folder != nullptr && (visible == nullptr || count == 0) && exists(file_of(count))) ++count;
  if (count == 0) return absl::UnavailableError("no GPU can be used");
  const int device = std::stoi(options.at("device"));
  if (device >= count) {
    return absl::UnavailableError(
        absl::StrCat("there is no GPU ", device, "; the last is ", count - 1));
  }
  if (WordIn(file_of(device)) == "dead") return absl::UnavailableError("the GPU does not answer");
  return std::make_unique<StandInBackend>(device, file_of(device));
}

}  // namespace
}  // namespace zooparity

int main() {
  return zooparity::WorkerMain(
      {.summary = "stands in for a backend on GPUs",
       .options = zooparity::WithRewritingOptions(
           "f64", {zooparity::NumberOption("device", "the GPU's index", 0, 255)}),
       .type = zooparity::DATA_TYPE_F64,
       .create = zooparity::Create});
}
