#ifndef ZOOPARITY_MODELS_INPUTS_DATASET_H_
#define ZOOPARITY_MODELS_INPUTS_DATASET_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "core/base/files.h"
#include "models/inputs/image_record.h"
#include "models/inputs/index_file.h"

namespace zooparity {

// The images of a RecordIO file, which stay on the disk until they are read. Thread-safe.
class Dataset {
 public:
  // Takes the records that the .idx beside the file lists, which may be a subset. Without one, it
  // scans the records' headers and takes them all.
  static absl::StatusOr<std::unique_ptr<Dataset>> Open(const std::filesystem::path& path,
                                                       const Files& files = Files());

  // Writes a RecordIO file in memory, of `count` seeded images that suit a model of `image_size`,
  // with seeded labels below `classes`. Record i does not depend on `count`. A record takes 0.2 MB
  // at size 224, and at most 0.8 MB.
  static absl::StatusOr<std::unique_ptr<Dataset>> Generate(uint64_t seed, int64_t count,
                                                           int64_t image_size, int64_t classes);

  // The number of records: at least 1.
  int64_t size() const { return end_ - first_; }

  // A sentence that says how much of the file its index leaves out; or empty.
  const std::string& omission() const { return offsets_.omission; }

  // `index` counts in file order, and is below size().
  absl::StatusOr<ImageRecord> Read(int64_t index) const;

  absl::StatusOr<int64_t> OffsetOf(int64_t index) const { return offsets_.at(first_ + index); }

  // "file: record at byte N", for messages.
  std::string PlaceOf(int64_t index) const;

 private:
  static absl::StatusOr<std::unique_ptr<Dataset>> Create(File file, RecordOffsets offsets);

  Dataset(File file, RecordOffsets offsets);

  absl::Status LeaveOutRangesOfKeys();
  absl::Status CheckIsForClassification() const;

  File file_;
  RecordOffsets offsets_;
  // The records that are images.
  int64_t first_ = 0;
  int64_t end_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_DATASET_H_
