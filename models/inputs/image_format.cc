#include "models/inputs/image_format.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace zooparity {

std::optional<ImageFormat> FormatOf(absl::string_view bytes) {
  using std::string_literals::operator""s;  // NOLINT(misc-unused-using-decls)
  const auto has = [&](size_t offset, std::initializer_list<std::string> choices) {
    return offset <= bytes.size() && std::ranges::any_of(choices, [&](const std::string& choice) {
             return absl::StartsWith(bytes.substr(offset), choice);
           });
  };
  if (has(0, {"\xff\xd8\xff"})) return ImageFormat::kJpeg;
  if (absl::StartsWith(bytes, kPngSignature)) return ImageFormat::kPng;
  if (has(0, {"RIFF"}) && has(8, {"WEBP"})) return ImageFormat::kWebp;
  // Text may begin with those two letters, but has no zeros in the size of the header.
  if (has(0, {"BM"}) && has(15, {"\0\0\0"s})) return ImageFormat::kBmp;
  if (has(0, {"II*\0"s, "MM\0*"s, "II+\0"s, "MM\0+"s})) return ImageFormat::kTiff;
  if (has(0, {"GIF87a", "GIF89a", "\xff\x0a", "8BPS", "v/1\x01"}) ||
      has(4, {"ftyphei", "ftypmif1", "ftypavi", "JXL ", "jP  "}) || has(128, {"DICM"})) {
    return ImageFormat::kOther;
  }
  return std::nullopt;
}

bool IsNamedAsImage(const std::filesystem::path& path) {
  static const auto* const extensions = new std::set<std::string>{
      ".arw", ".avif", ".bmp",  ".cr2",  ".cr3", ".dcm", ".dib",  ".dng", ".exr",  ".fits",
      ".gif", ".hdr",  ".heic", ".heif", ".ico", ".j2k", ".jfif", ".jp2", ".jpe",  ".jpeg",
      ".jpg", ".jxl",  ".nef",  ".orf",  ".pam", ".pbm", ".pcx",  ".pfm", ".pgm",  ".png",
      ".pnm", ".ppm",  ".psd",  ".qoi",  ".raf", ".rw2", ".tga",  ".tif", ".tiff", ".webp"};
  return extensions->contains(absl::AsciiStrToLower(path.extension().native()));
}

}  // namespace zooparity
