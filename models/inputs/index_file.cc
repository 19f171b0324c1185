#include "models/inputs/index_file.h"

#include <algorithm>

#include "models/inputs/recordio.h"
#include "models/inputs/refusal.h"
#include "models/inputs/text_table.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

constexpr absl::string_view kFix = "; delete the index, and the records are found without it";

absl::StatusOr<std::vector<int64_t>> ReadSortedOffsets(const std::filesystem::path& path) {
  std::vector<int64_t> offsets;
  const absl::Status status = ReadTextTable(path, [&](int64_t, std::span<const std::string> row) {
    if (row.size() != 2) return Refusal("expected a key and an offset");
    const std::optional<int64_t> offset = ParseWholeNumber(row[1]);
    if (!offset) return Refusal("the offset ", Quoted(row[1]), " is not a whole number");
    offsets.push_back(*offset);
    return absl::OkStatus();
  });
  if (!status.ok()) return absl::Status(status.code(), absl::StrCat(status.message(), kFix));
  std::sort(offsets.begin(), offsets.end());
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  return offsets;
}

// Every record that a run reads is checked then. This catches a stale index at once, without a
// seek to each of a million records.
absl::Status SpotCheck(const File& records, const std::vector<int64_t>& offsets) {
  constexpr size_t kSpots = 256;
  const size_t spots = std::min(kSpots, offsets.size());
  for (size_t spot = 1; spot <= spots; ++spot) {
    const int64_t offset = offsets[spot * offsets.size() / spots - 1];
    const absl::Status status = FindRecordEnd(records, offset).status();
    if (!status.ok()) return ExplainUnreadableRecord(records, offset, status);
  }
  return absl::OkStatus();
}

}  // namespace

std::filesystem::path IndexPathFor(const std::filesystem::path& records) {
  return std::filesystem::path(records).replace_extension(".idx");
}

std::string FormatIndexLine(uint64_t key, int64_t offset) {
  return absl::StrCat(key, "\t", offset, "\n");
}

absl::StatusOr<std::vector<int64_t>> ReadIndex(const std::filesystem::path& path,
                                               const File& records) {
  ASSIGN_OR_RETURN(std::vector<int64_t> offsets, ReadSortedOffsets(path));
  if (offsets.back() >= records.size()) {
    return Refusal(
        records.name(), ": ends at byte ", records.size(), ", but ", path.native(),
        " lists a record at byte ", offsets.back(),
        "; either the file is truncated (copy it again) or the index is stale (delete it)");
  }
  RETURN_IF_ERROR(SpotCheck(records, offsets));
  return offsets;
}

absl::Status ExplainUnreadableRecord(const File& records, int64_t offset, absl::Status error) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> starts, ScanRecordOffsets(records));
  if (std::binary_search(starts.begin(), starts.end(), offset)) return error;
  return Refusal(IndexPathFor(records.name()).native(), ": does not match ", records.name(),
                 ": no record begins at byte ", offset, kFix);
}

}  // namespace zooparity
