#include "models/inputs/recordio.h"

#include <bit>
#include <cstring>

#include "absl/strings/match.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

static_assert(std::endian::native == std::endian::little, "RecordIO is little-endian");

constexpr absl::string_view kMagic = "\x0a\x23\xd7\xce";
constexpr int64_t kAlignment = 4;
constexpr int64_t kHeaderSize = 8;
constexpr int kLengthBits = 29;

enum PartKind : uint32_t { kWhole = 0, kFirst = 1, kMiddle = 2, kLast = 3 };

struct Part {
  int64_t start;
  int64_t length;

  int64_t PaddedEnd() const { return start + (length + kAlignment - 1) / kAlignment * kAlignment; }
};

absl::StatusOr<std::vector<Part>> FindParts(const File& file, int64_t offset) {
  const auto truncated = [&] {
    return Refusal(RecordPlace(file, offset), ": the file is truncated: it ends at byte ",
                   file.size(), ", inside this record; copy or pack it again");
  };
  // A payload may hold the magic anywhere else, but at an aligned offset it always begins a part.
  if (offset % kAlignment != 0) return Refusal(RecordPlace(file, offset), ": is not aligned");
  std::vector<Part> parts;
  int64_t payload_size = 0;
  for (int64_t position = offset;; position = parts.back().PaddedEnd()) {
    ASSIGN_OR_RETURN(const std::string header, file.Read(position, kHeaderSize));
    if (header.size() < kHeaderSize) return truncated();
    uint32_t word = 0;
    std::memcpy(&word, &header[kMagic.size()], sizeof(word));
    const uint32_t kind = word >> kLengthBits;
    const Part part = {.start = position + kHeaderSize, .length = word & kMaxRecordSize};
    payload_size += part.length;

    const bool kind_fits =
        parts.empty() ? kind == kWhole || kind == kFirst : kind == kMiddle || kind == kLast;
    if (!absl::StartsWith(header, kMagic) || !kind_fits || payload_size > kMaxRecordSize) {
      return Refusal(RecordPlace(file, offset), ": the header at byte ", position, " is damaged");
    }
    if (part.PaddedEnd() > file.size()) return truncated();
    parts.push_back(part);
    if (kind == kWhole || kind == kLast) return parts;
  }
}

void FramePart(PartKind kind, absl::string_view bytes, std::string& framed) {
  const uint32_t word = kind << kLengthBits | bytes.size();
  absl::StrAppend(&framed, kMagic,
                  absl::string_view(reinterpret_cast<const char*>(&word), sizeof(word)), bytes);
  while (framed.size() % kAlignment != 0) framed.push_back('\0');
}

}  // namespace

std::string RecordPlace(const File& file, int64_t offset) {
  return absl::StrCat(file.name(), ": record at byte ", offset);
}

absl::Status CheckIsRecordIo(const File& file) {
  ASSIGN_OR_RETURN(const std::string& start, file.Read(0, kMagic.size()));
  if (start == kMagic) return absl::OkStatus();
  if (start.starts_with("\x1f\x8b") || start == "PK\x03\x04") {
    return Refusal(file.name(), ": is compressed, not a RecordIO file; unpack it first");
  }
  if (absl::EndsWith(file.name(), ".idx")) {
    return Refusal(file.name(), ": is an index, not a RecordIO file; name the .rec beside it");
  }
  return Refusal(file.name(), ": is not a RecordIO file; make one with `zooparity pack`");
}

absl::StatusOr<std::string> ReadRecord(const File& file, int64_t offset) {
  ASSIGN_OR_RETURN(const std::vector<Part> parts, FindParts(file, offset));
  std::string payload;
  for (const Part& part : parts) {
    ASSIGN_OR_RETURN(const std::string bytes, file.Read(part.start, part.length));
    absl::StrAppend(&payload, &part == &parts.front() ? "" : kMagic, bytes);
  }
  return payload;
}

absl::StatusOr<int64_t> FindRecordEnd(const File& file, int64_t offset) {
  ASSIGN_OR_RETURN(const std::vector<Part> parts, FindParts(file, offset));
  return parts.back().PaddedEnd();
}

absl::StatusOr<std::vector<int64_t>> ScanRecordOffsets(const File& file) {
  std::vector<int64_t> offsets;
  for (int64_t offset = 0; offset < file.size();) {
    offsets.push_back(offset);
    ASSIGN_OR_RETURN(offset, FindRecordEnd(file, offset));
  }
  return offsets;
}

absl::Status AppendRecord(absl::string_view payload, File& file) {
  if (payload.size() > kMaxRecordSize) {
    return Refusal(RecordPlace(file, file.size()), ": a record must be smaller than 512 MiB");
  }
  std::string framed;
  size_t start = 0;
  for (size_t at = payload.find(kMagic); at != payload.npos; at = payload.find(kMagic, at + 1)) {
    if (at % kAlignment != 0) continue;
    FramePart(start == 0 ? kFirst : kMiddle, payload.substr(start, at - start), framed);
    start = at + kMagic.size();
  }
  FramePart(start == 0 ? kWhole : kLast, payload.substr(start), framed);
  return file.Append(framed);
}

}  // namespace zooparity
