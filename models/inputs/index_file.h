#ifndef ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
#define ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/inputs/file.h"

// The .idx beside a RecordIO file: a line of "key TAB offset" for each record, or for
// those of a subset.

namespace zooparity {

std::filesystem::path IndexPathFor(const std::filesystem::path& records);

std::string FormatIndexLine(uint64_t key, int64_t offset);

// Returns the offsets in file order; like MXNet's iterator, it ignores the keys. Refuses an index
// with an offset that starts no record, as far as a few hundred reads can tell.
absl::StatusOr<std::vector<int64_t>> ReadIndex(const std::filesystem::path& path,
                                               const File& records);

// Says whether the file or its index is to blame for `error`, met in reading the record at
// `offset`. Scans the whole file to find out.
absl::Status ExplainUnreadableRecord(const File& records, int64_t offset, absl::Status error);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
