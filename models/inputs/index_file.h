#ifndef ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
#define ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/inputs/file.h"

// The .idx beside a RecordIO file: a line of "key TAB offset" for each record.

namespace zooparity {

std::filesystem::path IndexPathFor(const std::filesystem::path& records);

std::string FormatIndexLine(uint64_t key, int64_t offset);

// Returns the offsets in file order; like MXNet's iterator, it ignores the keys. Refuses an index
// that does not describe `records`, as far as a few hundred reads can tell.
absl::StatusOr<std::vector<int64_t>> ReadIndex(const std::filesystem::path& path,
                                               const File& records);

// Refuses the index unless the record at `offset` ends where it says the next one begins.
absl::Status CheckIndexedEnd(const File& records, int64_t offset, int64_t end, int64_t indexed_end);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_INDEX_FILE_H_
