#ifndef ZOOPARITY_CORE_RECORDING_RECORDING_FILE_H_
#define ZOOPARITY_CORE_RECORDING_RECORDING_FILE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/recording/recording.h"

// A recording in a file. docs/reproducers.md gives the format.

namespace zooparity {

inline constexpr uint32_t kRecordingFormatVersion = 1;

// `bytes` are those of the recording that the header's manifest describes.
std::string EncodeRecording(const RecordingHeader& header, absl::string_view bytes);

struct StoredRecording {
  RecordingHeader header;
  Recording recording;
};

// Trusts nothing in the file. The errors read well after its name.
absl::StatusOr<StoredRecording> DecodeRecording(absl::string_view file);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_RECORDING_FILE_H_
