#include "models/inputs/index_file.h"

#include <algorithm>
#include <charconv>
#include <memory>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_table.h"
#include "models/inputs/omission.h"
#include "models/inputs/recordio.h"

namespace zooparity {
namespace {

constexpr absl::string_view kFix = "; delete the index, and the records are found without it";

absl::Status WithFix(const absl::Status& error) {
  return {error.code(), absl::StrCat(error.message(), kFix)};
}

// The index of a large file may list millions of records, of which a run reads a few. So where it
// is exactly as the tools write it, only the place of one line in so many is kept.
constexpr int64_t kLinesPerMark = 512;
constexpr int64_t kLongestLine = 42;

// Takes a line of "key TAB offset" off `text`, and gives the offset; or -1, and leaves the text.
int64_t TakePlainLine(std::string_view& text, uint64_t& key) {
  int64_t offset = -1;
  const char* const end = text.data() + std::min<int64_t>(std::ssize(text), kLongestLine);
  const auto tab = std::from_chars(text.data(), end, key);
  if (tab.ec != std::errc() || tab.ptr == end || *tab.ptr != '\t') return -1;
  const char* line_end = std::from_chars(tab.ptr + 1, end, offset).ptr;
  if (line_end != end && *line_end == '\r') ++line_end;
  if (offset < 0 || line_end == end || *line_end != '\n') return -1;
  text.remove_prefix(line_end + 1 - text.data());
  return offset;
}

// Its count is 0 unless all the lines are plain and their offsets ascend.
absl::StatusOr<RecordOffsets> MarkPlainIndex(const std::shared_ptr<const File>& index,
                                             OmissionFinder& finder) {
  std::vector<int64_t> marks;
  uint64_t key = 0;
  int64_t count = 0;
  for (int64_t position = 0, last = -1; position < index->size();) {
    marks.push_back(position);
    ASSIGN_OR_RETURN(const std::string block, index->Read(position, kLinesPerMark * kLongestLine));
    std::string_view rest = block;
    for (int line = 0; line < kLinesPerMark && !rest.empty(); ++line, ++count) {
      const uint64_t next_key = key + 1;
      const int64_t offset = TakePlainLine(rest, key);
      if (offset <= std::exchange(last, offset)) return RecordOffsets();
      finder.Add(offset, key == next_key);
    }
    position += std::ssize(block) - std::ssize(rest);
  }
  return RecordOffsets{
      count, [index, marks](int64_t record) -> absl::StatusOr<int64_t> {
        ASSIGN_OR_RETURN(const std::string block,
                         index->Read(marks[record / kLinesPerMark], kLinesPerMark * kLongestLine));
        std::string_view rest = block;
        int64_t offset = 0;
        uint64_t unused = 0;
        for (int line = 0; line <= record % kLinesPerMark; ++line)
          offset = TakePlainLine(rest, unused);
        if (offset < 0) return Refusal(index->name(), ": changed while it was being read");
        return offset;
      }};
}

absl::StatusOr<RecordOffsets> ReadSortedOffsets(const File& index, OmissionFinder& finder) {
  std::vector<int64_t> offsets;
  const absl::Status status = ReadTextTable(index, [&](int64_t, std::span<const std::string> row) {
    if (row.size() != 2) return Refusal("expected a key and an offset");
    const std::optional<int64_t> offset = ParseWholeNumber(row[1]);
    if (!offset) return Refusal("the offset ", Quoted(row[1]), " is not a whole number");
    offsets.push_back(*offset);
    return absl::OkStatus();
  });
  if (!status.ok()) return WithFix(status);
  std::sort(offsets.begin(), offsets.end());
  offsets.erase(std::unique(offsets.begin(), offsets.end()), offsets.end());
  for (const int64_t offset : offsets) finder.Add(offset, /*follows_key=*/true);
  return RecordOffsets::Of(std::move(offsets));
}

// Every record that a run reads is checked then. This catches a stale index at once, without a
// seek to each of a million records.
absl::Status SpotCheck(const File& records, const RecordOffsets& offsets) {
  constexpr int64_t kSpots = 256;
  const int64_t spots = std::min(kSpots, offsets.count);
  for (int64_t spot = 1; spot <= spots; ++spot) {
    ASSIGN_OR_RETURN(const int64_t offset, offsets.at(spot * offsets.count / spots - 1));
    const absl::Status status = FindRecordEnd(records, offset).status();
    if (!status.ok()) return ExplainUnreadableRecord(records, offset, status);
  }
  return absl::OkStatus();
}

}  // namespace

RecordOffsets RecordOffsets::Of(std::vector<int64_t> offsets) {
  const int64_t count = std::ssize(offsets);
  return {count, [offsets = std::move(offsets)](int64_t index) { return offsets[index]; }};
}

std::filesystem::path IndexPathFor(const std::filesystem::path& records) {
  return std::filesystem::path(records).replace_extension(".idx");
}

std::string FormatIndexLine(uint64_t key, int64_t offset) {
  return absl::StrCat(key, "\t", offset, "\n");
}

absl::StatusOr<RecordOffsets> ReadIndex(const Files& files, const File& records) {
  absl::StatusOr<File> index = files.Open(IndexPathFor(records.name()));
  if (!index.ok()) return WithFix(index.status());
  const auto shared = std::make_shared<const File>(*std::move(index));
  OmissionFinder finder;
  ASSIGN_OR_RETURN(RecordOffsets offsets, MarkPlainIndex(shared, finder));
  if (offsets.count == 0) {
    finder = {};
    ASSIGN_OR_RETURN(offsets, ReadSortedOffsets(*shared, finder));
  }
  ASSIGN_OR_RETURN(const int64_t last, offsets.at(offsets.count - 1));
  if (last >= records.size()) {
    return Refusal(
        records.name(), ": ends at byte ", records.size(), ", but ", shared->name(),
        " lists a record at byte ", last,
        "; either the file is truncated (copy it again) or the index is stale (delete it)");
  }
  RETURN_IF_ERROR(SpotCheck(records, offsets));
  offsets.omission = finder.Describe(records, shared->name());
  return offsets;
}

absl::Status ExplainUnreadableRecord(const File& records, int64_t offset, absl::Status error) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> starts, ScanRecordOffsets(records));
  if (std::binary_search(starts.begin(), starts.end(), offset)) return error;
  return Refusal(IndexPathFor(records.name()).native(), ": does not match ", records.name(),
                 ": no record begins at byte ", offset, kFix);
}

}  // namespace zooparity
