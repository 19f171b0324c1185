#include "models/inputs/batches.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/image_operations.h"
#include "models/inputs/parallel_for.h"
#include "models/inputs/random_stream.h"

namespace zooparity {
namespace {

constexpr std::array<float, Image::kChannels> kImageNetMean = {0.485f, 0.456f, 0.406f};
constexpr std::array<float, Image::kChannels> kImageNetDeviation = {0.229f, 0.224f, 0.225f};

struct Crop {
  int64_t left;
  int64_t top;
  bool is_mirrored;
};

absl::Status CheckOptions(const BatchOptions& options) {
  if (options.batch < 1 || options.image_size < 1 || options.classes < 0) {
    return Refusal("the batch and the image size must be positive");
  }
  return At("the image size", CheckPixelLimit({options.width(), options.image_size}));
}

absl::StatusOr<int32_t> ClassOf(const ImageRecord& record, int64_t classes) {
  if (classes == 0) return 0;
  const float label = record.labels.front();
  if (IsClassNumber(label, std::min(classes, kMaxClasses))) return static_cast<int32_t>(label);
  if (IsClassNumber(label, kMaxClasses)) {
    return Refusal("the label ", static_cast<int64_t>(label), " is out of range: the model has ",
                   classes, " classes, numbered from 0");
  }
  return Refusal(absl::StrFormat("the label %.9g is not a class number (0, 1, 2, ...)", label));
}

// Keeps the aspect ratio, and rounds the long edge down as MXNet and torchvision do.
absl::StatusOr<ImageSize> SizeBeforeCrop(ImageSize size, const BatchOptions& options) {
  if (options.short_edge == BatchOptions::kWholeImage)
    return ImageSize{options.width(), options.image_size};
  const bool leaves_room = !options.short_edge && options.sampling != Sampling::kMxnetTest;
  const auto least = [&](int64_t length) { return leaves_room ? length * 8 / 7 : length; };
  const int64_t edge = std::min(size.width, size.height), asked = options.short_edge.value_or(0);
  // Each is a new length and the old one. The largest of these ratios meets them all.
  using Ratio = std::pair<int64_t, int64_t>;
  const auto [to, from] = std::max(
      {Ratio(least(options.width()), size.width), Ratio(least(options.image_size), size.height),
       Ratio(asked > 0 || leaves_room ? asked : edge, edge)},
      [](const Ratio& a, const Ratio& b) { return a.first * b.second < b.first * a.second; });
  const ImageSize resized = {size.width * to / from, size.height * to / from};
  RETURN_IF_ERROR(At(absl::StrCat("cannot resize the ", size.width, "x", size.height, " image"),
                     CheckPixelLimit(resized)));
  return resized;
}

Crop ChooseCrop(ImageSize size, int64_t sample, const BatchOptions& options) {
  const int spare_width = size.width - options.width();
  const int spare_height = size.height - options.image_size;
  if (options.sampling != Sampling::kTraining) {
    return {.left = spare_width / 2, .top = spare_height / 2, .is_mirrored = false};
  }
  RandomStream random(options.seed, absl::StrCat("batch/crop/", sample));
  return {.left = random.NextBetween(0, spare_width),
          .top = random.NextBetween(0, spare_height),
          .is_mirrored = random.NextBetween(0, 1) == 1};
}

std::vector<float> ValuesOfLevels(int brightest, int channel, const BatchOptions& options) {
  const bool is_raw =
      options.sampling == Sampling::kMxnetTest && !options.mean && !options.deviation;
  // Green is the nearest to gray.
  const int usual = options.is_gray ? 1 : channel;
  const auto white = static_cast<float>(brightest);
  const float scale = options.are_levels ? Image::kBrightest / white : 1;
  const float mean = options.mean ? scale * (*options.mean)[channel] : kImageNetMean[usual];
  const float deviation =
      options.deviation ? scale * (*options.deviation)[channel] : kImageNetDeviation[usual];
  std::vector<float> values(brightest + 1);
  for (size_t i = 0; i < values.size(); ++i) {
    const auto level = static_cast<float>(i);
    values[i] = is_raw ? level : (level / white - mean) / deviation;
  }
  return values;
}

// The weights of ITU-R BT.601, in 256ths.
template <typename Level>
int GrayOf(const Level* rgb) {
  return (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2] + 128) >> 8;
}

template <typename Level>
void WritePlanes(const BasicImage<Level>& image, Crop crop, const BatchOptions& options,
                 std::span<float> planes) {
  const int64_t width = options.width(), pixels = width * options.image_size;
  for (int channel = 0; channel < options.channels(); ++channel) {
    const std::vector<float> values = ValuesOfLevels(image.kBrightest, channel, options);
    for (int64_t y = 0; y < options.image_size; ++y) {
      for (int64_t x = 0; x < width; ++x) {
        const Level* const rgb =
            image.At(crop.left + (crop.is_mirrored ? width - 1 - x : x), crop.top + y);
        const int64_t pixel = y * width + x;
        planes[options.channels_last ? pixel * options.channels() + channel
                                     : channel * pixels + pixel] =
            values[options.is_gray ? GrayOf(rgb) : rgb[channel]];
      }
    }
  }
}

absl::Status CheckRecord(const ImageRecord& record, const BatchOptions& options) {
  RETURN_IF_ERROR(ClassOf(record, options.classes).status());
  ASSIGN_OR_RETURN(const ImageSize size, InspectImage(record.image));
  return SizeBeforeCrop(size, options).status();
}

template <typename Level>
absl::Status FillPlanes(BasicImage<Level> decoded, int64_t sample, const BatchOptions& options,
                        std::span<float> planes) {
  ASSIGN_OR_RETURN(const ImageSize size, SizeBeforeCrop(decoded.size, options));
  const BasicImage<Level> resized = options.short_edge == BatchOptions::kWholeImage
                                        ? AverageTo(decoded, size)
                                        : Resize(std::move(decoded), size);
  WritePlanes(resized, ChooseCrop(size, sample, options), options, planes);
  return absl::OkStatus();
}

absl::Status FillSample(const ImageRecord& record, int64_t sample, const BatchOptions& options,
                        std::span<float> planes, int32_t& label) {
  ASSIGN_OR_RETURN(label, ClassOf(record, options.classes));
  ASSIGN_OR_RETURN(AnyImage decoded, DecodeImage(record.image));
  return std::visit(
      [&](auto& image) { return FillPlanes(std::move(image), sample, options, planes); }, decoded);
}

}  // namespace

BatchSource::BatchSource(std::shared_ptr<const Dataset> dataset, BatchOptions options)
    : dataset_(std::move(dataset)), options_(options) {}

absl::Status BatchSource::Check(int64_t steps) const {
  RETURN_IF_ERROR(CheckOptions(options_));
  // The first pass reads each record once, and later passes add none.
  const int64_t records = dataset_->size();
  const int64_t samples = steps > records / options_.batch ? records : steps * options_.batch;
  return ParallelFor(samples, [&](int64_t sample) -> absl::Status {
    const int64_t index = RecordOf(sample);
    ASSIGN_OR_RETURN(const ImageRecord record, dataset_->Read(index));
    return At(dataset_->PlaceOf(index), CheckRecord(record, options_));
  });
}

absl::Status BatchSource::Fill(int64_t step, std::span<float> images,
                               std::span<int32_t> labels) const {
  RETURN_IF_ERROR(CheckOptions(options_));
  const int64_t sample_size = options_.channels() * options_.image_size * options_.width();
  if (step < 0 || (options_.classes > 0 && std::ssize(labels) != options_.batch) ||
      std::ssize(images) != options_.batch * sample_size) {
    return absl::InternalError("a batch was asked for with a negative step or wrong buffer sizes");
  }
  return ParallelFor(options_.batch, [&](int64_t slot) -> absl::Status {
    const int64_t sample = step * options_.batch + slot;
    const int64_t index = RecordOf(sample);
    ASSIGN_OR_RETURN(const ImageRecord record, dataset_->Read(index));
    const std::span<float> planes = images.subspan(slot * sample_size, sample_size);
    int32_t unwanted = 0;
    const absl::Status status =
        FillSample(record, sample, options_, planes, labels.empty() ? unwanted : labels[slot]);
    return status.ok() ? status : At(dataset_->PlaceOf(index), status);
  });
}

int64_t BatchSource::RecordOf(int64_t sample) const {
  const int64_t pass = sample / dataset_->size();
  const int64_t position = sample % dataset_->size();
  if (options_.sampling == Sampling::kMxnetTest) return position;
  return RandomStream(options_.seed, absl::StrCat("batch/order/", pass))
      .Permute(position, dataset_->size());
}

}  // namespace zooparity
