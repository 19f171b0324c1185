#include "models/inputs/bmp.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

using Rgb = std::array<uint8_t, Image::kChannels>;

enum Compression : uint32_t { kNone = 0, kRunsOf8Bits = 1, kRunsOf4Bits = 2, kBitFields = 3 };
// What follows a count of 0 in run-length encoding. Any larger value counts literal pixels.
enum Escape : uint8_t { kEndOfRow = 0, kEndOfImage = 1, kMove = 2 };

absl::Status RefuseDamaged() { return Refusal("the BMP image is damaged"); }
absl::Status RefuseTruncated() { return Refusal("the BMP image is truncated"); }

// A place in the order of storage. `x` equals the width when a row is full.
struct Cursor {
  void Advance(int64_t pixels, int64_t width) {
    y += (x + pixels) / width;
    x = (x + pixels) % width;
  }

  int64_t x = 0;
  int64_t y = 0;
};

class Bmp {
 public:
  explicit Bmp(absl::string_view bytes) : bytes_(bytes) {}

  // The end of a run-length encoded image is found only by decoding it.
  absl::StatusOr<ImageSize> Inspect() const {
    if (size_.width < 1 || size_.height < 1 || bits_ < 1) return RefuseDamaged();
    RETURN_IF_ERROR(CheckPixelLimit(size_));
    if (compression_ > kBitFields) return Refusal("the BMP image's compression is not supported");
    if (pixels_at_ + (HasRuns() ? 0 : RowBytes() * size_.height) > std::ssize(bytes_))
      return RefuseTruncated();
    return size_;
  }

  absl::StatusOr<AnyImage> Decode() {
    RETURN_IF_ERROR(Inspect().status());
    if (!is_short_ && header_bytes_ < 36) return Refusal("the BMP image's header is not supported");
    if (!IsKnownKind())
      return Refusal("this kind of BMP image of ", bits_,
                     " bits is not supported; convert it to PNG");
    if (bits_ <= 8) RETURN_IF_ERROR(ReadPalette());
    Image image(size_);
    for (int64_t y = 0; y < size_.height; ++y) {
      for (int64_t x = 0; x < size_.width; ++x)
        Set(image, {x, y}, HasRuns() ? palette_[0] : ColorAt(pixels_at_ + y * RowBytes(), x));
    }
    if (HasRuns()) RETURN_IF_ERROR(ReadRuns(image));
    return AnyImage(std::move(image));
  }

 private:
  // Zero beyond the end of the file.
  template <typename Number>
  int64_t Field(int64_t offset) const {
    Number value = 0;
    if (offset + sizeof(value) <= bytes_.size())
      std::memcpy(&value, &bytes_[offset], sizeof(value));
    return value;
  }

  uint8_t Byte(int64_t offset) const { return Field<uint8_t>(offset); }
  Rgb BgrAt(int64_t offset) const { return {Byte(offset + 2), Byte(offset + 1), Byte(offset)}; }
  int64_t RowBytes() const { return (size_.width * bits_ + 31) / 32 * 4; }
  bool HasRuns() const { return compression_ == kRunsOf8Bits || compression_ == kRunsOf4Bits; }

  bool HasMasks(int64_t red, int64_t green) const {
    return compression_ == kBitFields && Field<uint32_t>(54) == red &&
           Field<uint32_t>(58) == green && Field<uint32_t>(62) == 0x1f;
  }

  // The masks of 32 bits are ignored.
  bool IsKnownKind() const {
    if (HasRuns()) return bits_ == (compression_ == kRunsOf8Bits ? 8 : 4);
    if (compression_ == kBitFields)
      return bits_ == 32 || (bits_ == 16 && (HasMasks(0x7c00, 0x3e0) || HasMasks(0xf800, 0x7e0)));
    return bits_ == 1 || bits_ == 4 || bits_ == 8 || bits_ == 16 || bits_ == 24 || bits_ == 32;
  }

  absl::Status ReadPalette() {
    const int64_t stated = is_short_ ? 0 : Field<uint32_t>(46);
    const int64_t colors = stated == 0 ? int64_t{1} << bits_ : stated;
    const int64_t start = 14 + header_bytes_, stride = is_short_ ? 3 : 4;
    if (colors > std::ssize(palette_)) return RefuseDamaged();
    if (start + colors * stride > std::ssize(bytes_)) return RefuseTruncated();
    for (int64_t i = 0; i < colors; ++i) palette_[i] = BgrAt(start + i * stride);
    return absl::OkStatus();
  }

  // Of pixel `x` among those that begin at `start`.
  Rgb ColorAt(int64_t start, int64_t x) const {
    const int64_t at = start + x * bits_ / 8;
    if (bits_ <= 8) return palette_[Byte(at) >> (8 - bits_ - x * bits_ % 8) & ((1 << bits_) - 1)];
    if (bits_ > 16) return BgrAt(at);
    const int64_t word = Field<uint16_t>(at);
    const int green_bits = HasMasks(0xf800, 0x7e0) ? 6 : 5;
    return {static_cast<uint8_t>(word >> (5 + green_bits) << 3),
            static_cast<uint8_t>(word >> 5 << (8 - green_bits)), static_cast<uint8_t>(word << 3)};
  }

  void Set(Image& image, Cursor place, const Rgb& color) const {
    std::ranges::copy(color, image.At(place.x, height_ > 0 ? size_.height - 1 - place.y : place.y));
  }

  // Pixels that it skips are left as they are. With 4 bits an escape never leaves more than one
  // row, because OpenCV's does not.
  absl::Status ReadRuns(Image& image) const {
    const int64_t width = size_.width;
    Cursor cursor;
    bool run_ended_row = false;
    for (int64_t at = pixels_at_; cursor.y < size_.height;) {
      const int64_t count = Byte(at), value = Byte(at + 1), start = at + 2;
      const int64_t literals = count == 0 && value > kMove ? value : 0;
      at = start + (count == 0 && value == kMove ? 2 : (literals * bits_ + 15) / 16 * 2);
      if (at > std::ssize(bytes_)) return RefuseTruncated();
      if (cursor.x + count + literals > width) return RefuseDamaged();
      for (int64_t i = 0; i < count + literals; ++i, ++cursor.x)
        Set(image, cursor, count > 0 ? ColorAt(start - 1, i % (8 / bits_)) : ColorAt(start, i));

      const bool row_has_ended =
          std::exchange(run_ended_row, bits_ == 8 && count > 0 && cursor.x == width);
      if (run_ended_row) cursor.Advance(0, width);
      if (count + literals > 0) continue;
      if (value == kEndOfImage && bits_ == 8) break;
      if (value == kMove) {
        cursor.Advance(Byte(start) + (bits_ == 8 ? Byte(start + 1) * width : 0), width);
      } else if (!row_has_ended) {
        cursor.Advance(width - cursor.x, width);
      }
    }
    return absl::OkStatus();
  }

  const absl::string_view bytes_;
  const int64_t pixels_at_ = Field<uint32_t>(10);
  const int64_t header_bytes_ = Field<uint32_t>(14);
  // OS/2's header has lengths of 16 bits, and no compression.
  const bool is_short_ = header_bytes_ == 12;
  // Negative if the top row comes first.
  const int64_t height_ = is_short_ ? Field<uint16_t>(20) : Field<int32_t>(22);
  const ImageSize size_ = {is_short_ ? Field<uint16_t>(18) : Field<int32_t>(18), std::abs(height_)};
  const int64_t bits_ = Field<uint16_t>(is_short_ ? 24 : 28);
  const int64_t compression_ = is_short_ ? int64_t{kNone} : Field<uint32_t>(30);
  std::array<Rgb, 256> palette_{};
};

}  // namespace

absl::StatusOr<ImageSize> InspectBmp(absl::string_view bytes) { return Bmp(bytes).Inspect(); }

absl::StatusOr<AnyImage> DecodeBmp(absl::string_view bytes) { return Bmp(bytes).Decode(); }

}  // namespace zooparity
