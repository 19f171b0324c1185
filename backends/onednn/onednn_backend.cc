#include "backends/onednn/onednn_backend.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "backends/onednn/arm_isa.h"
#include "backends/onednn/benchdnn.h"
#include "backends/onednn/kernel_builder.h"
#include "backends/worker/host_device.h"
#include "backends/worker/processor.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"

namespace zooparity::onednn {
namespace {

#ifdef __aarch64__
constexpr bool kIsArm = true;
#else
constexpr bool kIsArm = false;
#endif

struct Isa {
  const char* name;
  // Absent where this version of the library lacks it.
  std::optional<dnnl::cpu_isa> value;
};

// Each includes those before it.
constexpr std::array<Isa, 8> kIsas = {{
    {"sse41", dnnl::cpu_isa::sse41},
    {"avx", dnnl::cpu_isa::avx},
    {"avx2", dnnl::cpu_isa::avx2},
    {"avx512_core", dnnl::cpu_isa::avx512_core},
    {"avx512_core_vnni", dnnl::cpu_isa::avx512_core_vnni},
    {"avx512_core_bf16", dnnl::cpu_isa::avx512_core_bf16},
    {"avx512_core_fp16", kAvx512Fp16},
    {"avx512_core_amx", dnnl::cpu_isa::avx512_core_amx},
}};

// An instruction set is a mask of features, so this also names those newer than the table.
std::string EffectiveIsa() {
  const auto effective = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
  if (kIsArm) return ArmIsaName(effective);
  std::string name = "none";
  for (const Isa& isa : kIsas) {
    if (!isa.value) continue;
    const auto features = static_cast<unsigned>(*isa.value);
    if ((effective & features) == features) name = isa.name;
  }
  return name;
}

absl::Status LimitIsa(const std::string& name) {
  const auto* const isa = std::ranges::find(kIsas, name, &Isa::name);
  if (isa == kIsas.end()) return absl::OkStatus();
  if (isa->value && dnnl::set_max_cpu_isa(*isa->value) == dnnl::status::success &&
      EffectiveIsa() == name) {
    return absl::OkStatus();
  }
  return absl::UnavailableError(absl::StrCat(
      "oneDNN cannot use ", name, " on this processor, which gives it ", EffectiveIsa()));
}

// The system's headers and library are both on the default paths, and easily mixed with another's.
absl::Status CheckLoadedVersion() {
  const dnnl::version_t& loaded = *dnnl::version();
  if (loaded.cpu_runtime != DNNL_RUNTIME_OMP)
    return absl::UnavailableError("this build of oneDNN does not run on OpenMP");
  if (loaded.major == DNNL_VERSION_MAJOR) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the worker was built for oneDNN ", DNNL_VERSION_MAJOR,
                                             ".", DNNL_VERSION_MINOR, " but loaded ", loaded.major,
                                             ".", loaded.minor));
}

// The library has no fallback for a processor without the instructions.
absl::Status CheckType(const std::string& name) {
  if (name == "f32") return absl::OkStatus();
  const Desc any({1, 16, 1, 1}, TypeOf(FormatNamed(name).value()), Tag::any),
      weight({16, 16, 1, 1}, TypeOf(any), Tag::any);
  try {
    Describe<dnnl::convolution_forward>(dnnl::prop_kind::forward_training,
                                        dnnl::algorithm::convolution_direct, any, weight, any,
                                        Dims{1, 1}, Dims{0, 0}, Dims{0, 0});
    return absl::OkStatus();
  } catch (const dnnl::error&) {
    const char* needed = name == "bf16" ? "AVX-512" : "AVX512-FP16, from version 3 on";
    if (kIsArm) needed = "a processor and a build that support it";
    return absl::UnavailableError(absl::StrCat(
        "oneDNN computes in ", name, " only with ", needed, ", and here it has ", EffectiveIsa(),
        "; the side reference:dtype=", name, " runs on any processor"));
  }
}

class OneDnnBackend final : public Backend {
 public:
  OneDnnBackend(int threads, const OptionValues& options)
      : threads_(threads),
        layout_(options.at("layout")),
        benchdnn_(BenchdnnPrefix(options.at("isa"), threads)),
        device_(options.at("strict") == "on") {
    for (const auto add :
         {AddActivations, AddAttention, AddBatchNorm, AddBroadcasts, AddConvolutions, AddDense,
          AddEmbeddings, AddFormulas, AddGroupNorms, AddLosses, AddLrn, AddMatrixProducts,
          AddMovements, AddPooling, AddResampling, AddSoftmax, AddSums}) {
      add(table_);
    }
  }

  Facts Environment() const override {
    const dnnl::version_t& version = *dnnl::version();
    return {
        {"library", absl::StrCat("oneDNN ", version.major, ".", version.minor, ".", version.patch)},
        {"device", ProcessorName()},
        {"isa", EffectiveIsa()},
        {"threads", absl::StrCat(threads_)},
        {"layout", layout_},
        {"strict", device_.padding().strict ? "on" : "off"}};
  }

  Device& device() override { return device_; }

  Layout UsualLayout(const Shape& shape) const override {
    if (shape.size() == 5 && layout_ != "nchw") return ChannelsLast(shape);
    if (shape.size() != 4) return RowMajor(shape);
    const Tag blocked = EffectiveIsa().starts_with("avx512") ? Tag::nChw16c : Tag::nChw8c;
    return LayoutOf({shape, TypeOf(DATA_TYPE_F32), layout_ == "auto" ? blocked : ImageTag()});
  }

  absl::StatusOr<Kernel> Prepare(const Problem& problem) override {
    ASSIGN_OR_RETURN(const auto prepare, table_.Find(problem.operation.opcode()));
    try {
      KernelBuilder builder(problem, ImageTag());
      prepare(builder);
      Kernel kernel = std::move(builder).Build();
      if (!kernel.library_command.empty()) kernel.library_command.insert(0, benchdnn_);
      for (v1::Offer& offer : kernel.offers) offer.set_variant(VariantOf(offer.implementation()));
      return kernel;
    } catch (const dnnl::error& error) {
      // A replayed program has its own types, whatever the side's `dtype` is.
      for (const Problem::Operand& input : problem.inputs) {
        if (IsNarrow(input.type)) RETURN_IF_ERROR(CheckType(TypeName(input.type)));
      }
      return ToStatus(error);
    }
  }

 private:
  // A generated kernel has its instruction set in its name, but GEMM chooses one for itself. The
  // reference kernels are slow, and give each element to one thread.
  std::string VariantOf(const std::string& implementation) const {
    if (implementation.starts_with("ref")) return layout_;
    return absl::StrCat(layout_, ",", threads_, ",",
                        absl::StrContains(implementation, "gemm:") ? EffectiveIsa() : "");
  }

  Tag ImageTag() const {
    if (layout_ == "auto") return Tag::any;
    return layout_ == "nchw" ? Tag::nchw : Tag::nhwc;
  }

  const int threads_;
  const std::string layout_;
  const std::string benchdnn_;
  HostDevice device_;
  Table table_;
};

absl::StatusOr<std::unique_ptr<Backend>> Create(const OptionValues& options) {
  RETURN_IF_ERROR(CheckLoadedVersion());
  RETURN_IF_ERROR(LimitIsa(options.at("isa")));
  ASSIGN_OR_RETURN(const int threads, UseThreads(options));
  RETURN_IF_ERROR(CheckType(options.at("dtype")));
  return std::make_unique<OneDnnBackend>(threads, options);
}

}  // namespace

BackendDefinition Definition() {
  std::vector<std::string> isas = {"auto"};
  for (const Isa& isa : kIsas) isas.emplace_back(isa.name);
  const std::vector<std::string> layouts = {"auto", "nchw", "nhwc"};
  return {
      .summary = "oneDNN on the CPU",
      .options = WithRewritingOptions(
          "f32",
          {Swept(ChoiceOption("isa", "the newest instruction set to use", isas), isas),
           ThreadsOption(),
           Swept(ChoiceOption("layout", "of images; auto lets each convolution choose", layouts),
                 layouts),
           StrictOption(), LibraryOption()}),
      .soname = absl::StrCat("libdnnl.so.", DNNL_VERSION_MAJOR),
      .symbol = "dnnl_version",
      .create = Create};
}

}  // namespace zooparity::onednn
