#include "server/engine/sides/inputs.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/rest_threads.h"
#include "core/base/status_macros.h"
#include "core/recording/layout.h"
#include "models/inputs/random.h"
#include "server/engine/plan/replay.h"
#include "server/engine/plan/seeded_operation.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// A program without operations, of the tensors that `step` is given.
Manifest ManifestOfInputs(const Program& step) {
  Manifest manifest;
  Program& program = *manifest.mutable_program();
  program.set_format_version(kProgramFormatVersion);
  std::vector<Layout> layouts;
  for (const Tensor& tensor : step.tensors()) {
    if (tensor.origin() == ORIGIN_COMPUTED) continue;
    Tensor& input = *program.add_tensors() = tensor;
    if (input.type() != DATA_TYPE_I32) input.set_type(DATA_TYPE_F32);
    layouts.push_back(RowMajor(ShapeOf(input)));
  }
  *manifest.mutable_plan() = PlaceBuffers(program, layouts);
  return manifest;
}

void Initialize(const Initializer& initializer, uint64_t seed, const std::string& name,
                std::span<float> values) {
  switch (initializer.kind) {
    case Initializer::Kind::kConstant:
      std::ranges::fill(values, static_cast<float>(initializer.value));
      break;
    case Initializer::Kind::kUniform:
      FillUniform(seed, name, initializer.value, values);
      break;
    case Initializer::Kind::kNormal:
      FillNormal(seed, name, initializer.value, values);
      break;
  }
}

}  // namespace

absl::StatusOr<Inputs> Inputs::Create(const Job& job) {
  const Job::Side* const side = job.FirstTakingInputs();
  Manifest manifest = ManifestOfInputs(side == nullptr ? Program() : side->program);
  ASSIGN_OR_RETURN(Descriptor memory,
                   CreateSharedMemory("zooparity-inputs", manifest.plan().bytes()));
  ASSIGN_OR_RETURN(Recording recording,
                   Recording::Map(std::move(manifest), memory.get(), Mapping::Access::kReadWrite));
  return Inputs(job, std::move(memory), std::move(recording));
}

Inputs::Inputs(const Job& job, Descriptor memory, Recording recording)
    : job_(&job),
      memory_(std::move(memory)),
      recording_(std::move(recording)),
      digest_(XXH3_createState(), XXH3_freeState) {
  XXH3_128bits_reset(digest_.get());
}

template <typename Element>
std::span<Element> Inputs::Elements(const TensorKey& key) const {
  const std::optional<TensorId> id = recording_.Find(key);
  if (!id) return {};
  const std::span<std::byte> buffer = recording_.Buffer(*id);
  return {reinterpret_cast<Element*>(buffer.data()), buffer.size() / sizeof(Element)};
}

absl::Status Inputs::Make(uint64_t seed, int step) {
  const auto before = std::exchange(made_, std::pair(seed, step));
  if (before == made_ || job_->FirstTakingInputs() == nullptr) return absl::OkStatus();
  if (IsOneOperation(job_->request)) {
    if (job_->recording) {
      RETURN_IF_ERROR(CopyCorners(job_->recording->recording, job_->sides[0].program, recording_));
    } else {
      SeedOperands(seed, job_->sides[0].program, recording_);
      RestThreads();
    }
    for (TensorId id = 0; id < recording_.program().tensors_size(); ++id)
      AddToDigest(recording_.Buffer(id));
    return absl::OkStatus();
  }
  if (!before || before->first != seed) MakeWeights(seed);
  const absl::Status made = MakeBatch(seed, step);
  RestThreads();
  return made;
}

void Inputs::Anticipate(uint64_t seed, int step) {
  if (made_ == std::pair(seed, step) || job_->FirstTakingInputs() == nullptr ||
      IsOneOperation(job_->request))
    return;
  anticipated_ = {seed, step};
  next_batch_ =
      std::async(std::launch::async,
                 [job = job_, seed, step, images = Elements<float>(ImagesKey()).size(),
                  labels = Elements<int32_t>(LabelsKey()).size()]() -> absl::StatusOr<Batch> {
                   Batch batch{std::vector<float>(images), std::vector<int32_t>(labels)};
                   RETURN_IF_ERROR(job->fill_batch(seed, step, batch.images, batch.labels));
                   return batch;
                 });
}

// An optimiser's state starts as the zeros of new shared memory.
void Inputs::MakeWeights(uint64_t seed) {
  std::map<std::string, std::span<const float>> first_copies;
  for (const Node& node : job_->graph.nodes) {
    for (const Parameter& parameter : node.parameters) {
      const std::span<float> values =
          Elements<float>({node.name, v1::PHASE_UNSPECIFIED, parameter.name});
      if (parameter.values) {
        std::ranges::copy(*parameter.values, values.begin());
      } else if (first_copies.contains(parameter.tie)) {
        std::ranges::copy(first_copies.at(parameter.tie), values.begin());
      } else {
        Initialize(parameter.initializer, seed, node.name + "/" + parameter.name, values);
        if (!parameter.tie.empty()) first_copies[parameter.tie] = values;
      }
      AddToDigest(std::as_bytes(values));
    }
  }
}

absl::Status Inputs::MakeBatch(uint64_t seed, int step) {
  const std::span<float> images = Elements<float>(ImagesKey());
  const std::span<int32_t> labels = Elements<int32_t>(LabelsKey());
  if (std::exchange(anticipated_, std::nullopt) == made_) {
    ASSIGN_OR_RETURN(const Batch batch, next_batch_.get());
    std::ranges::copy(batch.images, images.begin());
    std::ranges::copy(batch.labels, labels.begin());
  } else {
    if (next_batch_.valid()) next_batch_.wait();
    RETURN_IF_ERROR(job_->fill_batch(seed, step, images, labels));
  }
  AddToDigest(std::as_bytes(images));
  AddToDigest(std::as_bytes(labels));
  const Graph& graph = job_->graph;
  for (NodeId id = 1; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    std::span<float> values;
    if (node.is_dropout()) {
      values = Elements<float>(MaskKey(node.name));
      FillMask(seed, absl::StrCat(node.name, "/mask/", step), node.dropped, values);
    } else if (node.is_input()) {
      values = Elements<float>(InputKey(graph, id));
      if (node.given) {
        std::ranges::copy(*node.given, values.begin());
      } else {
        SeedInput(node, seed, absl::StrCat(node.name, "/input/", step), values);
      }
    }
    AddToDigest(std::as_bytes(values));
  }
  for (int output = 0; graph.loss == v1::LOSS_SEEDED && output < std::ssize(graph.outputs);
       ++output) {
    // Of norm 1 or so, as the gradient of the cross-entropy is.
    const std::span<float> gradient = Elements<float>(OutputGradientKey(output));
    FillNormal(seed, absl::StrCat("loss/gradient", output, "/", step),
               1 / std::sqrt(gradient.size()), gradient);
    AddToDigest(std::as_bytes(gradient));
  }
  return absl::OkStatus();
}

void Inputs::AddToDigest(std::span<const std::byte> bytes) {
  XXH3_128bits_update(digest_.get(), bytes.data(), bytes.size());
}

std::string Inputs::Digest() const {
  if (job_->FirstTakingInputs() == nullptr) return "";
  const XXH128_hash_t digest = XXH3_128bits_digest(digest_.get());
  return absl::StrFormat("%016x%016x", digest.high64, digest.low64);
}

}  // namespace zooparity
