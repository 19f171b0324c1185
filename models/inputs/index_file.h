#ifndef ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
#define ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/files.h"

// The .idx beside a RecordIO file: a line of "key TAB offset" for each record, or for
// those of a subset.

namespace zooparity {

// Where the records of a file begin, in file order. Thread-safe.
struct RecordOffsets {
  static RecordOffsets Of(std::vector<int64_t> offsets);

  int64_t count = 0;
  std::function<absl::StatusOr<int64_t>(int64_t index)> at;
  // A sentence that says how much of the file they leave out; or empty.
  std::string omission;
};

std::filesystem::path IndexPathFor(const std::filesystem::path& records);

std::string FormatIndexLine(uint64_t key, int64_t offset);

// Like MXNet's iterator, it ignores the keys. Refuses an index with an offset that starts no
// record, as far as a few hundred reads can tell. An index as the tools write it stays on the disk.
absl::StatusOr<RecordOffsets> ReadIndex(const Files& files, const File& records);

// Says whether the file or its index is to blame for `error`, met in reading the record at
// `offset`. Scans the whole file to find out.
absl::Status ExplainUnreadableRecord(const File& records, int64_t offset, absl::Status error);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
