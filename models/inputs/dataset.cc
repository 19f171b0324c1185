#include "models/inputs/dataset.h"

#include <algorithm>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/index_file.h"
#include "models/inputs/parallel_for.h"
#include "models/inputs/png.h"
#include "models/inputs/random_stream.h"
#include "models/inputs/recordio.h"
#include "models/inputs/synthetic_image.h"

namespace zooparity {
namespace {

// Leaves room to crop. Beyond the cap, enlarging an image is cheaper than storing it.
int GeneratedSide(int64_t image_size) { return std::clamp<int64_t>(image_size, 7, 448) * 8 / 7; }

absl::StatusOr<ImageRecord> GenerateRecord(uint64_t seed, int64_t index, int side,
                                           int64_t classes) {
  ASSIGN_OR_RETURN(std::string png, EncodePng(PaintSyntheticImage(seed, index, side)));
  const int64_t label =
      RandomStream(seed, "data/labels").BelowAt(index, std::min(classes, kMaxClasses));
  return ImageRecord{.id = static_cast<uint64_t>(index),
                     .labels = {static_cast<float>(label)},
                     .image = std::move(png)};
}

RecordOffsets OffsetsOf(const RecordSelection& selection, const std::string& name) {
  return {selection.count, [selection, name](int64_t index) -> absl::StatusOr<int64_t> {
            if (!selection.offsets.contains(index))
              return Refusal(name, ": record ", index, " was not uploaded; give --batch");
            return selection.offsets.at(index);
          }};
}

absl::StatusOr<RecordOffsets> FindRecords(const File& file, const Files& files) {
  if (const std::filesystem::path path = IndexPathFor(file.name());
      path != file.name() && files.Exists(path)) {
    return ReadIndex(files, file);
  }
  ASSIGN_OR_RETURN(std::vector<int64_t> offsets, ScanRecordOffsets(file));
  return RecordOffsets::Of(std::move(offsets));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Open(const std::filesystem::path& path,
                                                       const Files& files) {
  absl::StatusOr<File> file = files.Open(path);
  if (std::error_code error;
      absl::IsInvalidArgument(file.status()) && std::filesystem::is_directory(path, error)) {
    return Refusal(path.native(), ": is a folder, not a RecordIO file; ",
                   "make one from it with `zooparity pack`");
  }
  RETURN_IF_ERROR(file.status());
  // Whoever chose them has looked at the whole file.
  if (const std::optional<RecordSelection> selection = files.SelectionOf(path)) {
    return std::unique_ptr<Dataset>(new Dataset(*std::move(file), OffsetsOf(*selection, path)));
  }
  RETURN_IF_ERROR(CheckIsRecordIo(*file));
  ASSIGN_OR_RETURN(RecordOffsets offsets, FindRecords(*file, files));
  return Create(*std::move(file), std::move(offsets));
}

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Generate(uint64_t seed, int64_t count,
                                                           int64_t image_size, int64_t classes) {
  if (count < 1 || image_size < 1 || classes < 1) {
    return Refusal("generated data needs a positive count, image size and number of classes");
  }
  ASSIGN_OR_RETURN(File file, File::CreateInMemory("generated data"));
  std::vector<std::string> payloads(count);
  RETURN_IF_ERROR(ParallelFor(count, [&](int64_t index) -> absl::Status {
    ASSIGN_OR_RETURN(const ImageRecord record,
                     GenerateRecord(seed, index, GeneratedSide(image_size), classes));
    payloads[index] = SerializeImageRecord(record);
    return absl::OkStatus();
  }));
  for (const std::string& payload : payloads) RETURN_IF_ERROR(AppendRecord(payload, file));
  ASSIGN_OR_RETURN(std::vector<int64_t> offsets, ScanRecordOffsets(file));
  return Create(std::move(file), RecordOffsets::Of(std::move(offsets)));
}

absl::StatusOr<std::unique_ptr<Dataset>> Dataset::Create(File file, RecordOffsets offsets) {
  std::unique_ptr<Dataset> dataset(new Dataset(std::move(file), std::move(offsets)));
  RETURN_IF_ERROR(dataset->LeaveOutRangesOfKeys());
  RETURN_IF_ERROR(dataset->CheckIsForClassification());
  return dataset;
}

Dataset::Dataset(File file, RecordOffsets offsets)
    : file_(std::move(file)), offsets_(std::move(offsets)), end_(offsets_.count) {}

absl::StatusOr<ImageRecord> Dataset::Read(int64_t index) const {
  ASSIGN_OR_RETURN(const int64_t offset, OffsetOf(index));
  const absl::StatusOr<std::string> payload = ReadRecord(file_, offset);
  if (!payload.ok()) return ExplainUnreadableRecord(file_, offset, payload.status());
  absl::StatusOr<ImageRecord> parsed = ParseImageRecord(*payload);
  if (!parsed.ok()) return At(PlaceOf(index), parsed.status());
  return parsed;
}

std::string Dataset::PlaceOf(int64_t index) const {
  return RecordPlace(file_, OffsetOf(index).value_or(-1));
}

absl::Status Dataset::LeaveOutRangesOfKeys() {
  ASSIGN_OR_RETURN(const ImageRecord first, Read(0));
  ASSIGN_OR_RETURN(const ImageRecord last, Read(size() - 1));
  if (first.IsRangeOfKeys()) first_ = 1;
  // The images are those below `images`, and none from `others` on.
  int64_t images = last.IsRangeOfKeys() ? 0 : size(), others = size();
  while (images < others) {
    const int64_t middle = images + (others - images) / 2;
    ASSIGN_OR_RETURN(const ImageRecord record, Read(middle));
    if (record.IsRangeOfKeys()) {
      others = middle;
    } else {
      images = middle + 1;
    }
  }
  end_ = first_ + images;
  if (images == 0) return Refusal(file_.name(), ": has InsightFace's ranges of keys, and no image");
  return absl::OkStatus();
}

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
