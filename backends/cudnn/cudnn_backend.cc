#include "backends/cudnn/cudnn_backend.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/random_streams.h"

namespace zooparity::cudnn {
namespace {

// cuDNN and cuBLAS both write 9.19.0 as 91900.
std::string LibraryVersion(size_t number) {
  return absl::StrCat(number / 10000, ".", number / 100 % 100, ".", number % 100);
}

std::string CudaVersion(cudaError_t (*query)(int*)) {
  int number = 0;
  if (query(&number) != cudaSuccess) return "unknown";
  return absl::StrCat(number / 1000, ".", number / 10 % 100);
}

std::optional<int64_t> WorkspaceBytes(const std::string& mebibytes) {
  if (mebibytes == "auto") return std::nullopt;
  return std::stoll(mebibytes) << 20;
}

class CudnnBackend final : public Backend {
 public:
  explicit CudnnBackend(std::unique_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {
    for (const auto add :
         {AddActivations, AddAttention, AddBatchNorm, AddBroadcasts, AddConvolutions, AddDense,
          AddEmbeddings, AddFormulas, AddGroupNorms, AddLosses, AddLrn, AddMatrixProducts,
          AddMovements, AddPooling, AddResampling, AddSoftmax, AddSums}) {
      add(table_);
    }
  }

  Facts Environment() const override {
    const cudaDeviceProp& properties = gpu_->properties();
    const Settings& settings = gpu_->settings();
    int cublas = 0;
    cublasGetVersion(gpu_->cublas(), &cublas);
    return {{"library", "cuDNN " + LibraryVersion(cudnnGetVersion())},
            {"device", properties.name},
            {"compute_capability", absl::StrCat(properties.major, ".", properties.minor)},
            {"device_memory_bytes", absl::StrCat(properties.totalGlobalMem)},
            {"cublas", LibraryVersion(cublas)},
            {"cuda_runtime", CudaVersion(cudaRuntimeGetVersion)},
            {"cuda_driver", CudaVersion(cudaDriverGetVersion)},
            {"math", settings.tf32 ? "tf32" : "fp32"},
            {"deterministic", settings.deterministic ? "on" : "off"},
            {"engine", settings.engine},
            {"workspace_limit_bytes", absl::StrCat(gpu_->workspace_limit())},
            {"strict", settings.strict ? "on" : "off"},
            {"layout", settings.channels_last ? "nhwc" : "nchw"}};
  }

  Device& device() override { return *gpu_; }

  Layout UsualLayout(const Shape& shape) const override {
    return gpu_->settings().channels_last ? ChannelsLast(shape) : RowMajor(shape);
  }

  absl::StatusOr<Kernel> Prepare(const Problem& problem) override {
    ASSIGN_OR_RETURN(const auto prepare, table_.Find(problem.operation.opcode()));
    KernelBuilder builder(problem, *gpu_, shared_plans_);
    RETURN_IF_ERROR(prepare(builder));
    return std::move(builder).Build();
  }

  absl::StatusOr<v1::DrawRandomStreamsResponse> DrawRandomStreams(uint64_t seed) override {
    auto draws = DrawOnEachGpu(seed);
    RETURN_IF_ERROR(CALL(cudaSetDevice, gpu_->settings().device));
    return draws;
  }

 private:
  std::unique_ptr<Gpu> gpu_;
  SharedPlans shared_plans_;
  Table table_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> Create(const OptionValues& options) {
  const std::string &dtype = options.at("dtype"), &layout = options.at("layout");
  // cuDNN's kernels for 16 bits, and its fused ones, are written for it.
  const bool favours_nhwc = dtype != "f32" || options.at("fuse") == "on";
  const Settings settings{.device = std::stoi(options.at("device")),
                          .tf32 = options.at("math") == "tf32" && dtype == "f32",
                          .deterministic = options.at("deterministic") == "on",
                          .channels_last = layout == "auto" ? favours_nhwc : layout == "nhwc",
                          .strict = options.at("strict") == "on",
                          .engine = options.at("engine"),
                          .workspace_bytes = WorkspaceBytes(options.at("workspace"))};
  ASSIGN_OR_RETURN(std::unique_ptr<Gpu> gpu, Gpu::Open(settings));
  if (dtype == "bf16" && gpu->properties().major < 8) {
    return absl::UnavailableError(absl::StrCat(
        "cuDNN has bf16 from compute capability 8.0, and this GPU is a ", gpu->properties().name));
  }
  return std::make_unique<CudnnBackend>(std::move(gpu));
}

}  // namespace zooparity::cudnn
