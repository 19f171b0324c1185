#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_RECORD_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_RECORD_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// Labels are stored as floats, which hold every whole number up to this one.
inline constexpr int64_t kMaxClasses = 1 << 24;

// The payload of one record of an image RecordIO file.
struct ImageRecord {
  uint64_t id = 0;
  std::vector<float> labels;  // Never empty. The first is the class.
  std::string image;          // As encoded.

  // InsightFace's files have such records after their images, and one more at either end.
  bool IsRangeOfKeys() const { return image.empty() && labels.size() == 2; }
};

absl::StatusOr<ImageRecord> ParseImageRecord(absl::string_view payload);
std::string SerializeImageRecord(const ImageRecord& record);

// Whether `label` is a whole number in [0, classes).
bool IsClassNumber(double label, int64_t classes);

// Whether the labels of these records, drawn from one file, are in MXNet's layout for detection:
// header width, object width, the rest of the header, then the objects. One classification record
// may fit that by chance, so give several.
bool AreDetectionLabels(std::span<const std::vector<float>> samples);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_RECORD_H_
