#ifndef ZOOPARITY_MODELS_INPUTS_RECORDIO_H_
#define ZOOPARITY_MODELS_INPUTS_RECORDIO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"

// The framing of MXNet's RecordIO. A file is a run of parts: a magic number, a word that holds the
// part's kind and length, and the bytes, padded to a multiple of four. A payload that holds the
// magic at an aligned offset is split there, and reading puts the magic back.

namespace zooparity {

inline constexpr int64_t kMaxRecordSize = (1 << 29) - 1;

// "file: record at byte N", for messages.
std::string RecordPlace(const File& file, int64_t offset);

// Refuses a file that does not begin as RecordIO does, and says what it is instead.
absl::Status CheckIsRecordIo(const File& file);

// Returns the payload.
absl::StatusOr<std::string> ReadRecord(const File& file, int64_t offset);

// These two read the headers alone.
absl::StatusOr<int64_t> FindRecordEnd(const File& file, int64_t offset);
absl::StatusOr<std::vector<int64_t>> ScanRecordOffsets(const File& file);

absl::Status AppendRecord(absl::string_view payload, File& file);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_RECORDIO_H_
