#include "models/inputs/exif.h"

#include <cstdint>

#include "absl/strings/match.h"

namespace zooparity {
namespace {

// Returns 0 beyond the end.
uint32_t ReadUnsigned(absl::string_view tiff, size_t offset, size_t size) {
  if (offset + size > tiff.size()) return 0;
  const bool is_big_endian = absl::StartsWith(tiff, "MM");
  uint32_t value = 0;
  for (size_t i = 0; i < size; ++i) {
    value = value << 8 | static_cast<uint8_t>(tiff[offset + (is_big_endian ? i : size - 1 - i)]);
  }
  return value;
}

}  // namespace

// The header points to a directory: a count, then entries of tag, type, length and value.
Orientation ReadExifOrientation(absl::string_view tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr size_t kEntrySize = 12;
  constexpr size_t kValueOffset = 8;
  const size_t directory = ReadUnsigned(tiff, 4, 4);
  const size_t entries = ReadUnsigned(tiff, directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    if (ReadUnsigned(tiff, entry, 2) != kOrientationTag) continue;
    const uint32_t value = ReadUnsigned(tiff, entry + kValueOffset, 2);
    if (value >= 1 && value <= 8) return static_cast<Orientation>(value);
  }
  return Orientation::kUpright;
}

}  // namespace zooparity
