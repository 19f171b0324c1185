#include "models/inputs/image_record.h"

#include <cmath>
#include <cstring>

#include "absl/strings/match.h"
#include "core/base/refusal.h"

namespace zooparity {
namespace {

struct Header {
  uint32_t label_count;  // If not 0, this many floats follow and `label` is to be ignored.
  float label;
  uint64_t id;
  uint64_t second_id;
};
static_assert(sizeof(Header) == 24);

absl::Status RefuseHeaderless(absl::string_view payload) {
  // The tag of protobuf's field 1, where SageMaker keeps the features.
  if (absl::StartsWith(payload, "\x0a")) {
    return Refusal("has no image header and looks like SageMaker's protobuf RecordIO, ",
                   "which is not supported; pack the images with `zooparity pack`");
  }
  return Refusal("has no image header; only RecordIO files of images are supported");
}

template <typename T>
absl::string_view BytesOf(const T* values, size_t count) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

}  // namespace

absl::StatusOr<ImageRecord> ParseImageRecord(absl::string_view payload) {
  Header header = {};
  if (payload.size() < sizeof(header)) return RefuseHeaderless(payload);
  std::memcpy(&header, payload.data(), sizeof(header));
  const size_t labels_size = header.label_count * sizeof(float);
  if (payload.size() < sizeof(header) + labels_size) return RefuseHeaderless(payload);

  ImageRecord record = {
      .id = header.id,
      .labels = {header.label},
      .image = static_cast<std::string>(payload.substr(sizeof(header) + labels_size))};
  if (header.label_count > 0) {
    record.labels.resize(header.label_count);
    std::memcpy(record.labels.data(), payload.data() + sizeof(header), labels_size);
  }
  return record;
}

std::string SerializeImageRecord(const ImageRecord& record) {
  const bool is_scalar = record.labels.size() == 1;
  const Header header = {.label_count = is_scalar ? 0 : static_cast<uint32_t>(record.labels.size()),
                         .label = is_scalar ? record.labels.front() : 0,
                         .id = record.id,
                         .second_id = 0};
  return absl::StrCat(BytesOf(&header, 1), BytesOf(record.labels.data(), header.label_count),
                      record.image);
}

bool IsClassNumber(double label, int64_t classes) {
  return label >= 0 && label < static_cast<double>(classes) && label == std::floor(label);
}

bool AreDetectionLabels(std::span<const std::vector<float>> samples) {
  bool has_objects = false;
  for (const std::vector<float>& labels : samples) {
    const auto count = static_cast<int64_t>(labels.size());
    if (count < 2 || !IsClassNumber(labels[0], count + 1) ||
        !IsClassNumber(labels[1], kMaxClasses)) {
      return false;
    }
    const auto header_width = static_cast<int64_t>(labels[0]);
    const auto object_width = static_cast<int64_t>(labels[1]);
    if (header_width < 2 || object_width < 5 || (count - header_width) % object_width != 0) {
      return false;
    }
    has_objects |= count > header_width;
  }
  return has_objects;
}

}  // namespace zooparity
