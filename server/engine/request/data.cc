#include "server/engine/request/data.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/tensor_files.h"
#include "models/inputs/batches.h"
#include "models/inputs/random.h"
#include "models/inputs/random_stream.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// A larger batch goes round them again, with other crops.
constexpr int64_t kMostGeneratedRecords = 256;

Sampling SamplingOf(const v1::Comparison& request) {
  if (request.preset() == kMxnetPreset) return Sampling::kMxnetTest;
  return request.mode() == v1::MODE_TRAINING ? Sampling::kTraining : Sampling::kInference;
}

absl::StatusOr<BatchOptions> OptionsOf(const v1::Comparison& request, const ImageLayout& layout,
                                       int64_t classes) {
  BatchOptions options{.seed = request.seed(),
                       .batch = request.batch(),
                       .image_size = layout.height,
                       .classes = classes,
                       .sampling = SamplingOf(request),
                       .image_width = layout.width,
                       .is_gray = layout.channels == 1,
                       .channels_last = layout.channels_last};
  if (request.resize() == "box") {
    options.short_edge = BatchOptions::kWholeImage;
  } else if (!request.resize().empty()) {
    ASSIGN_OR_RETURN(options.short_edge,
                     request.resize() == "none" ? 0 : ParseNumber<int>(request.resize()));
  }
  // MXNet's scripts give them in levels, and PyTorch's in fractions of the brightest.
  const auto is_level = [](double value) { return value > 1; };
  options.are_levels =
      std::ranges::any_of(request.mean(), is_level) || std::ranges::any_of(request.std(), is_level);
  const double scale = options.are_levels ? Image::kBrightest : 1;
  for (const auto& [given, values] :
       {std::pair(&request.mean(), &options.mean), {&request.std(), &options.deviation}}) {
    if (given->empty()) continue;
    if (given->size() != 1 && given->size() != layout.channels)
      return Refusal("--mean and --std take one number, or one for each of the model's ",
                     layout.channels, " channels");
    values->emplace();
    for (int channel = 0; channel < Image::kChannels; ++channel)
      (**values)[channel] = static_cast<float>((*given)[channel % given->size()] / scale);
  }
  return options;
}

// Each step has a file of its own, so that a batch does not depend on how many steps follow it.
absl::Status FillGeneratedBatch(BatchOptions options, uint64_t seed, int step,
                                std::span<float> images, std::span<int32_t> labels) {
  constexpr uint64_t kOddStride = 0x9e3779b97f4a7c15;
  options.seed = seed + kOddStride * step;
  ASSIGN_OR_RETURN(std::unique_ptr<Dataset> dataset,
                   Dataset::Generate(options.seed, std::min(options.batch, kMostGeneratedRecords),
                                     options.image_size, std::max<int64_t>(options.classes, 1)));
  return BatchSource(std::move(dataset), options).Fill(0, images, labels);
}

absl::Status FillNoise(const Node& input, int64_t classes, uint64_t seed, int step,
                       std::span<float> values, std::span<int32_t> labels) {
  SeedInput(input, seed, absl::StrCat("data/values/", step), values);
  const RandomStream random(seed, absl::StrCat("data/labels/", step));
  for (size_t sample = 0; sample < labels.size(); ++sample)
    labels[sample] = static_cast<int32_t>(random.BelowAt(sample, classes));
  return absl::OkStatus();
}

absl::StatusOr<FillBatch> RepeatOneBatch(const LoadedModel& model, int64_t classes) {
  const std::string& file = model.request.data();
  std::vector<int32_t> numbers;
  if (classes > 0 && model.labels->size() != model.request.batch()) {
    return Refusal(file, ": its labels are ", Describe(model.labels->shape),
                   ", and must be one class number for each of ", model.request.batch(),
                   " samples");
  }
  for (int64_t sample = 0; classes > 0 && sample < model.labels->size(); ++sample) {
    const double label = (*model.labels)[sample];
    if (!IsClassNumber(label, classes))
      return Refusal(file, ": the label of sample ", sample, " is ", label, ", and the model has ",
                     classes, " classes, numbered from 0");
    numbers.push_back(static_cast<int32_t>(label));
  }
  return [given = model.graph.nodes[0].given, numbers](
             uint64_t /*seed*/, int /*step*/, std::span<float> images, std::span<int32_t> labels) {
    std::ranges::copy(*given, images.begin());
    std::ranges::copy(numbers, labels.begin());
    return absl::OkStatus();
  };
}

absl::StatusOr<std::string> OmissionOf(const Dataset& dataset, const v1::Comparison& request,
                                       const Files& files) {
  constexpr int64_t kLongest = 16 << 10;
  const std::string path = OmissionPathFor(request.data());
  if (!files.SelectionOf(request.data()) || !files.Exists(path)) return dataset.omission();
  ASSIGN_OR_RETURN(const File file, files.Open(path));
  return file.Read(0, kLongest);
}

}  // namespace

void SeedInput(const Node& input, uint64_t seed, const std::string& name, std::span<float> values) {
  if (!input.is_integral) return FillNormal(seed, name, 1, values);
  if (input.rows > 0) return FillIndices(seed, name, input.rows, values);
  FillPaddingMask(seed, name, input.shape.back(), values);
}

std::optional<ImageLayout> ImageLayoutOf(const Shape& input) {
  if (input.size() != 4) return std::nullopt;
  if (input[1] == 1 || input[1] == 3) return ImageLayout{input[1], input[2], input[3], false};
  if (input[3] == 1 || input[3] == 3) return ImageLayout{input[3], input[1], input[2], true};
  return std::nullopt;
}

bool HoldsTensors(const std::string& data, const Files& files) {
  if (files.SelectionOf(data)) return false;
  const absl::StatusOr<File> file = files.Open(data);
  return file.ok() && IsSafetensors(*file);
}

absl::StatusOr<FillBatch> OpenBatches(const LoadedModel& model, const Files& files,
                                      std::vector<std::string>& notes) {
  const v1::Comparison& request = model.request;
  const int64_t classes = model.graph.labelled_classes();
  const std::optional<ImageLayout> layout = ImageLayoutOf(model.input);
  if (model.graph.nodes[0].given) {
    if (HasImageOptions(request))
      return Refusal("--mean, --std and --resize are for images; the tensors of ", request.data(),
                     " are used as they are");
    return RepeatOneBatch(model, classes);
  }
  if (!layout) {
    if (request.data().empty() && !HasImageOptions(request))
      return std::bind_front(FillNoise, model.graph.nodes[0], classes);
    return Refusal("the model's input, ", Describe(model.input),
                   ", is no batch of gray or colour images; give its values in a safetensors file "
                   "as --data, or none to have them seeded");
  }
  ASSIGN_OR_RETURN(const BatchOptions options, OptionsOf(request, *layout, classes));
  if (request.data().empty()) return std::bind_front(FillGeneratedBatch, options);
  ASSIGN_OR_RETURN(const std::shared_ptr<const Dataset> dataset,
                   Dataset::Open(request.data(), files));
  RETURN_IF_ERROR(BatchSource(dataset, options).Check(request.steps()));
  ASSIGN_OR_RETURN(const std::string omission, OmissionOf(*dataset, request, files));
  if (!omission.empty()) notes.push_back(omission);
  return [dataset, options](uint64_t seed, int step, std::span<float> images,
                            std::span<int32_t> labels) {
    BatchOptions seeded = options;
    seeded.seed = seed;
    return BatchSource(dataset, seeded).Fill(step, images, labels);
  };
}

absl::StatusOr<SelectedRecords> SelectRecords(const v1::Comparison& request, const Files& files,
                                              int64_t most) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Dataset> dataset,
                   Dataset::Open(request.data(), files));
  RecordSelection selection{dataset->size()};
  const int64_t samples = std::min(int64_t{request.steps()} * request.batch(), dataset->size());
  for (int index = 0; index < request.seeds() && std::ssize(selection.offsets) < dataset->size();
       ++index) {
    const BatchSource source(dataset,
                             {.seed = request.seed() + index, .sampling = SamplingOf(request)});
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t record = source.RecordOf(sample);
      if (selection.offsets.contains(record)) continue;
      // Here, where the whole file can say what is wrong with it.
      RETURN_IF_ERROR(dataset->Read(record).status());
      ASSIGN_OR_RETURN(selection.offsets[record], dataset->OffsetOf(record));
      if (std::ssize(selection.offsets) > most)
        return Refusal(
            request.data(), ": the runs read more than the ", most,
            " records that can be uploaded; put the file on the server, and use --no-upload");
    }
  }
  return SelectedRecords{std::move(selection), dataset->omission()};
}

}  // namespace zooparity
