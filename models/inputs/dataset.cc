#include "models/inputs/dataset.h"

#include <algorithm>
#include <utility>

#include "models/inputs/image_operations.h"
#include "models/inputs/index_file.h"
#include "models/inputs/random_stream.h"
#include "models/inputs/recordio.h"
#include "models/inputs/refusal.h"
#include "models/inputs/synthetic_image.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

// Leaves room to crop. Beyond the cap, enlarging an image is cheaper than storing it.
int GeneratedSide(int64_t image_size) { return std::clamp<int64_t>(image_size, 7, 448) * 8 / 7; }

absl::StatusOr<ImageRecord> GenerateRecord(uint64_t seed, int64_t index, int side,
                                           int64_t classes) {
  ASSIGN_OR_RETURN(const Image image, PaintSyntheticImage(seed, index, side));
  ASSIGN_OR_RETURN(std::string png, EncodePng(image));
  const int64_t label =
      RandomStream(seed, "data/labels").BelowAt(index, std::min(classes, kMaxClasses));
  return ImageRecord{.id = static_cast<uint64_t>(index),
                     .labels = {static_cast<float>(label)},
                     .image = std::move(png)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Open(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::is_directory(path, error)) {
    return Refusal(path.native(), ": is a folder, not a RecordIO file; ",
                   "make one from it with `zooparity pack`");
  }
  ASSIGN_OR_RETURN(File file, File::Open(path));
  RETURN_IF_ERROR(CheckIsRecordIo(file));
  const std::filesystem::path index = IndexPathFor(path);
  const bool has_index = index != path && std::filesystem::exists(index, error);
  ASSIGN_OR_RETURN(auto offsets, has_index ? ReadIndex(index, file) : ScanRecordOffsets(file));
  return Create(std::move(file), std::move(offsets));
}

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Generate(uint64_t seed, int64_t count,
                                                           int64_t image_size, int64_t classes) {
  if (count < 1 || image_size < 1 || classes < 1) {
    return Refusal("generated data needs a positive count, image size and number of classes");
  }
  ASSIGN_OR_RETURN(File file, File::CreateInMemory("generated data"));
  for (int64_t index = 0; index < count; ++index) {
    ASSIGN_OR_RETURN(const ImageRecord record,
                     GenerateRecord(seed, index, GeneratedSide(image_size), classes));
    RETURN_IF_ERROR(AppendRecord(SerializeImageRecord(record), file));
  }
  ASSIGN_OR_RETURN(std::vector<int64_t> offsets, ScanRecordOffsets(file));
  return Create(std::move(file), std::move(offsets));
}

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Create(File file, std::vector<int64_t> offsets) {
  std::unique_ptr<Dataset> dataset(new Dataset(std::move(file), std::move(offsets)));
  RETURN_IF_ERROR(dataset->CheckIsForClassification());
  return dataset;
}

Dataset::Dataset(File file, std::vector<int64_t> offsets)
    : file_(std::move(file)), offsets_(std::move(offsets)) {}

absl::StatusOr<ImageRecord> Dataset::Read(int64_t index) const {
  const int64_t offset = offsets_[index];
  const absl::StatusOr<std::string> payload = ReadRecord(file_, offset);
  if (!payload.ok()) return ExplainUnreadableRecord(file_, offset, payload.status());
  absl::StatusOr<ImageRecord> parsed = ParseImageRecord(*payload);
  if (!parsed.ok()) return At(PlaceOf(index), parsed.status());
  return parsed;
}

std::string Dataset::PlaceOf(int64_t index) const { return RecordPlace(file_, offsets_[index]); }

// Reading both ends also refuses InsightFace's files, which keep records without images there.
absl::Status Dataset::CheckIsForClassification() const {
  std::vector<std::vector<float>> samples;
  for (const int64_t index : {int64_t{0}, size() / 2, size() - 1}) {
    ASSIGN_OR_RETURN(ImageRecord record, Read(index));
    samples.push_back(std::move(record.labels));
  }
  if (AreDetectionLabels(samples)) {
    return Refusal(PlaceOf(0), ": the labels are boxes for object detection, not classes; ",
                   "pack the images by class with `zooparity pack`");
  }
  return absl::OkStatus();
}

}  // namespace zooparity
