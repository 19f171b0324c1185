#include "models/inputs/orientation.h"

#include <tiff.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/match.h"

namespace zooparity {
namespace {

// Exif data are a TIFF file's header and first directory.
class Exif {
 public:
  explicit Exif(absl::string_view bytes) : bytes_(bytes) {}

  int Orientation() const {
    constexpr int64_t kEntryBytes = 12;
    const std::optional<int64_t> directory = Number(4, 4);
    if (Number(2, 2) != TIFF_VERSION_CLASSIC || !directory) return kUpright;
    for (int64_t i = 0; i < Number(*directory, 2).value_or(0); ++i) {
      const int64_t entry = *directory + 2 + i * kEntryBytes;
      const std::optional<int64_t> tag = Number(entry, 2);
      if (tag == TIFFTAG_ORIENTATION) return Number(entry + 8, 2).value_or(kUpright);
      if (!tag || !IsWhole(entry, *tag)) break;
    }
    return kUpright;
  }

 private:
  bool Holds(std::optional<int64_t> offset, int64_t length) const {
    return offset && *offset + length <= std::ssize(bytes_);
  }

  std::optional<int64_t> Number(int64_t offset, int length) const {
    if (!Holds(offset, length)) return std::nullopt;
    const bool is_little_endian = absl::StartsWith(bytes_, "II");
    int64_t number = 0;
    for (int i = 0; i < length; ++i)
      number = number << 8 |
               static_cast<uint8_t>(bytes_[offset + (is_little_endian ? length - 1 - i : i)]);
    return number;
  }

  // Whether the entry's values are there. These are the tags at which OpenCV gives up otherwise.
  bool IsWhole(int64_t entry, int64_t tag) const {
    constexpr int64_t kRationalBytes = 8;
    const int64_t count = Number(entry + 4, 4).value_or(0);
    const std::optional<int64_t> values = Number(entry + 8, 4);
    switch (tag) {
      case TIFFTAG_IMAGEDESCRIPTION:
      case TIFFTAG_MAKE:
      case TIFFTAG_MODEL:
      case TIFFTAG_SOFTWARE:
      case TIFFTAG_DATETIME:
      case TIFFTAG_COPYRIGHT:
        return count <= 4 || Holds(values, count);
      case TIFFTAG_XRESOLUTION:
      case TIFFTAG_YRESOLUTION:
        return Holds(values, kRationalBytes);
      case TIFFTAG_WHITEPOINT:
        return Holds(values, 2 * kRationalBytes);
      case TIFFTAG_YCBCRCOEFFICIENTS:
        return Holds(values, 3 * kRationalBytes);
      case TIFFTAG_PRIMARYCHROMATICITIES:
      case TIFFTAG_REFERENCEBLACKWHITE:
        return Holds(values, 6 * kRationalBytes);
      default:
        return true;
    }
  }

  absl::string_view bytes_;
};

}  // namespace

int OrientationInExif(absl::string_view exif) { return Exif(exif).Orientation(); }

template <typename Level>
AnyImage Upright(BasicImage<Level> stored, int orientation) {
  if (orientation <= ORIENTATION_TOPLEFT || orientation > ORIENTATION_LEFTBOT) return stored;
  const bool swaps_axes = orientation >= ORIENTATION_LEFTTOP;
  const bool mirrors_x = orientation % 4 >= 2, mirrors_y = (orientation - 1) % 4 >= 2;
  const auto [width, height] = stored.size;
  BasicImage<Level> upright(swaps_axes ? ImageSize{height, width} : stored.size);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) {
      const int64_t x = swaps_axes ? row : column, y = swaps_axes ? column : row;
      std::copy_n(stored.At(column, row), Image::kChannels,
                  upright.At(mirrors_x ? upright.size.width - 1 - x : x,
                             mirrors_y ? upright.size.height - 1 - y : y));
    }
  }
  return upright;
}

template AnyImage Upright(Image, int);
template AnyImage Upright(Image16, int);

}  // namespace zooparity
