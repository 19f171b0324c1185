#include "tests/fuzz/parsers.h"

#include <xxhash.h>

#include <cstdlib>
#include <cstring>
#include <iostream>

#include "core/base/json.h"
#include "core/program/excerpt.h"
#include "core/program/sizes.h"
#include "core/recording/reproducer.h"
#include "core/recording/trace_checks.h"
#include "core/recording/trace_file.h"
#include "judge/executors/cpu/audit.h"
#include "models/formats/import.h"
#include "models/formats/tensors/tensor_files.h"
#include "models/graph/compile.h"
#include "models/graph/loss_choice.h"
#include "models/inputs/dataset.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/list_file.h"
#include "models/inputs/recordio.h"

namespace zooparity {
namespace {

// Far below the real one, so that reaching it takes no time.
constexpr int64_t kElements = 1 << 22;

// The input stands for every file that it names, and nothing else is read.
class OnlyInput final : public Files {
 public:
  explicit OnlyInput(const File& input)
      : path_(absl::StrCat("/proc/self/fd/", input.descriptor())) {}

  const std::string& path() const { return path_; }
  absl::StatusOr<File> Open(const std::filesystem::path& /*path*/) const override {
    return File::Open(path_);
  }
  bool Exists(const std::filesystem::path& /*path*/) const override { return false; }
  std::filesystem::path Resolve(const std::filesystem::path& path) const override {
    return "/" / path;
  }

 private:
  std::string path_;
};

std::string BytesOf(const File& file) { return file.Read(0, file.size()).value(); }

void Require(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << "\n";
  std::abort();
}

// Backends and the judge rely on operands that fit together, so each operation must pass the check
// that a reproducer does.
void Model(const File& file) {
  absl::StatusOr<ImportedModel> model =
      ImportModel(file, OnlyInput(file),
                  {.batch = 2, .batch_is_open = true, .allowance = Allowance(kElements)});
  if (!model.ok()) return;
  Graph& graph = model->graph;
  if (CouldClassify(graph) && EndsAsClassifier(graph)) Require(UseCrossEntropy(graph));
  const absl::StatusOr<Program> program = CompileStep(graph, {}, DATA_TYPE_F32);
  for (int index = 0; program.ok() && index < program->operations_size(); ++index)
    Require(SizesOf(ExcerptOf(*program, index).program).status());
}

template <absl::StatusOr<Arrays> (*kRead)(const File&, Allowance&)>
void Tensors(const File& file) {
  Allowance allowance(kElements);
  for (const auto& [name, array] : kRead(file, allowance).value_or(Arrays())) {
    if (array.size() != ElementCount(array.shape)) Require(absl::InternalError(name));
  }
}

void Records(const File& file) {
  const OnlyInput files(file);
  const auto dataset = Dataset::Open("data.rec", files);
  for (int64_t index = 0; dataset.ok() && index < (*dataset)->size(); ++index)
    (*dataset)->Read(index).IgnoreError();
}

void Index(const File& file) {
  static const File* const records = [] {
    auto* made = new File(File::CreateInMemory("data.rec").value());
    for (int i = 0; i < 50; ++i) Require(AppendRecord("12345678", *made));
    return made;
  }();
  const absl::StatusOr<RecordOffsets> offsets = ReadIndex(OnlyInput(file), *records);
  for (int64_t i = 0; offsets.ok() && i < offsets->count; ++i) Require(offsets->at(i).status());
}

// Its paths start in a folder that does not exist.
void List(const File& file) { ReadListFile(OnlyInput(file).path(), "/nonexistent").IgnoreError(); }

void Picture(const File& file) {
  const std::string bytes = BytesOf(file);
  const absl::StatusOr<ImageSize> size = InspectImage(bytes);
  if (!size.ok() || size->width * size->height >= kElements) return;
  DecodeImage(bytes).IgnoreError();
}

void Reproducer(const File& file) {
  constexpr size_t kChecksumAt = 16, kChecksumEnd = 24;
  std::string bytes = BytesOf(file);
  if (bytes.size() < kChecksumEnd) return;
  // Or it would stop every change.
  const uint64_t checksum = XXH3_64bits(bytes.data() + kChecksumEnd, bytes.size() - kChecksumEnd);
  std::memcpy(&bytes[kChecksumAt], &checksum, sizeof(checksum));
  File mended = File::CreateInMemory("reproducer").value();
  Require(mended.Append(bytes));
  const absl::StatusOr<StoredRecording> stored = DecodeReproducer(std::move(mended));
  if (!stored.ok()) return;
  const Program& program = stored->recording.program();
  for (TensorId id = 0; id < program.tensors_size(); ++id) stored->recording.View(id).Read();
  v1::Sizes cut;
  cut.set_batch(1);
  CutTo(cut, program).IgnoreError();
}

void TraceFile(const File& file) {
  absl::StatusOr<File> own = File::Open(OnlyInput(file).path());
  if (!own.ok()) return;
  const auto trace = Trace::Open(*std::move(own));
  for (int run = 0; trace.ok() && run < (*trace)->runs(); ++run) {
    (*trace)->Load(run, 0).IgnoreError();
  }
}

// Without its checksum, which would stop every change. Whatever is let through must be safe to
// audit.
void StepOfTrace(const File& file) {
  constexpr int64_t kBytes = 1 << 16, kMostElements = 1 << 12;
  TraceStep step;
  if (!FromJson(BytesOf(file), step, UnknownFields::kRefuse).ok()) return;
  absl::StatusOr<Manifest> manifest = TakeManifest(
      step, [](int64_t at) { return at > 0 && at < kBytes && at % 16 == 0 ? kBytes - at : 0; });
  const auto is_large = [](const Tensor& tensor) {
    return ElementCount(ShapeOf(tensor)) > kMostElements;
  };
  if (!manifest.ok() || !CheckStep(*manifest, step).ok() || step.has_death() ||
      std::ranges::any_of(manifest->program().tensors(), is_large))
    return;
  manifest->mutable_plan()->set_bytes(kBytes);
  const Recording recording = Recording::Create(*manifest).value();
  for (int index = 0; index < recording.program().operations_size(); ++index)
    audit::AuditOperation(recording, index);
}

}  // namespace

const std::map<std::string, void (*)(const File&)>& FuzzTargets() {
  static const std::map<std::string, void (*)(const File&)> targets = {
      {"onnx", Model},
      {"symbol", Model},
      {"safetensors", Tensors<ReadSafetensors>},
      {"params", Tensors<ReadMxnetArrays>},
      {"npz", Tensors<ReadNpz>},
      {"recordio", Records},
      {"index", Index},
      {"list", List},
      {"image", Picture},
      {"reproducer", Reproducer},
      {"trace", TraceFile},
      {"step", StepOfTrace}};
  return targets;
}

}  // namespace zooparity
