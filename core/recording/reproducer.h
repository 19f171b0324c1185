#ifndef ZOOPARITY_CORE_RECORDING_REPRODUCER_H_
#define ZOOPARITY_CORE_RECORDING_REPRODUCER_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/file.h"
#include "core/recording/recording.h"

// A reproducer is a trace of one operation, whose summary says what was found there.

namespace zooparity {

inline constexpr int64_t kLargestReproducer = int64_t{1} << 30;

// Returns the file. `bytes` are those of the recording that the header's manifest describes.
absl::StatusOr<std::string> EncodeReproducer(RecordingHeader header, absl::string_view bytes);

struct StoredRecording {
  RecordingHeader header;
  // In this process's own memory.
  Recording recording;
};

// Trusts nothing in the file. Whatever is wrong with it is a refusal that names it.
absl::StatusOr<StoredRecording> DecodeReproducer(File file);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_REPRODUCER_H_
