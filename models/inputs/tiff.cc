#include "models/inputs/tiff.h"

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/status_macros.h"
#include "models/inputs/orientation.h"

namespace zooparity {
namespace {

// libtiff gives 16 bits in this machine's order, and fewer with the most significant first.
uint32_t SampleAt(const uint8_t* row, int64_t index, int bits) {
  if (bits == 8) return row[index];
  if (bits == 16) {
    uint16_t sample = 0;
    std::memcpy(&sample, row + 2 * index, sizeof(sample));
    return sample;
  }
  uint32_t sample = 0;
  for (int64_t bit = index * bits; bit < (index + 1) * bits; ++bit)
    sample = sample << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  return sample;
}

class Tiff {
 public:
  explicit Tiff(absl::string_view bytes) : bytes_(bytes) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kMostBlockBytes);
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), KeepFirstMessage, &error_);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), KeepFirstMessage, &warning_);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "r", this, Read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, Seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return Of(self).bytes_.size(); }, nullptr, nullptr,
        options.get()));
  }
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;

  absl::StatusOr<ImageSize> Inspect() {
    if (!tiff_) return RefuseDamaged();
    const ImageSize size = {Tag<uint32_t>(TIFFTAG_IMAGEWIDTH), Tag<uint32_t>(TIFFTAG_IMAGELENGTH)};
    const ImageSize block = BlockOf(size);
    if (std::min({size.width, size.height, block.width, block.height}) < 1) return RefuseDamaged();
    RETURN_IF_ERROR(CheckPixelLimit(size));
    RETURN_IF_ERROR(CheckPixelLimit(block));
    RETURN_IF_ERROR(CheckKind());
    const uint32_t blocks = IsTiled() ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
    for (uint32_t i = 0; i < blocks; ++i) {
      const uint64_t length = TIFFGetStrileByteCount(get(), i);
      if (length == 0) return RefuseDamaged();
      if (length > bytes_.size() || TIFFGetStrileOffset(get(), i) > bytes_.size() - length)
        return Refusal("the TIFF image is truncated");
    }
    return size;
  }

  absl::StatusOr<AnyImage> Decode() {
    ASSIGN_OR_RETURN(const ImageSize size, Inspect());
    if (!IsPlain()) return ReadConverted(size);
    return bits() == 8 ? ReadPlain<uint8_t>(size) : ReadPlain<uint16_t>(size);
  }

  int CountPages() {
    int pages = tiff_ ? 1 : 0;
    while (tiff_ && TIFFReadDirectory(get()) != 0) {
      if ((Tag<uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
        ++pages;
    }
    return pages;
  }

 private:
  static constexpr tmsize_t kMostBlockBytes = 1 << 30;

  static Tiff& Of(thandle_t self) { return *static_cast<Tiff*>(self); }

  static tmsize_t Read(thandle_t self, void* destination, tmsize_t length) {
    Tiff& tiff = Of(self);
    if (tiff.position_ >= tiff.bytes_.size()) return 0;
    const size_t count = tiff.bytes_.copy(static_cast<char*>(destination), length, tiff.position_);
    tiff.position_ += count;
    return static_cast<tmsize_t>(count);
  }

  static toff_t Seek(thandle_t self, toff_t offset, int whence) {
    Tiff& tiff = Of(self);
    if (whence == SEEK_SET) return tiff.position_ = offset;
    return tiff.position_ = offset + (whence == SEEK_END ? tiff.bytes_.size() : tiff.position_);
  }

  static int KeepFirstMessage(TIFF* /*tiff*/, void* kept, const char* /*module*/,
                              const char* format, va_list arguments) {
    std::array<char, 200> message{};
    std::vsnprintf(message.data(), message.size(), format, arguments);
    if (auto& first = *static_cast<std::string*>(kept); first.empty()) first = message.data();
    return 1;
  }

  TIFF* get() const { return tiff_.get(); }

  template <typename Number = uint16_t>
  Number Tag(uint32_t tag) const {
    Number value = 0;
    TIFFGetFieldDefaulted(get(), tag, &value);
    return value;
  }

  int bits() const { return Tag(TIFFTAG_BITSPERSAMPLE); }
  int samples() const { return Tag(TIFFTAG_SAMPLESPERPIXEL); }
  int colors() const { return Tag(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_RGB ? 3 : 1; }
  bool IsTiled() const { return TIFFIsTiled(get()) != 0; }

  // Gray or RGB, whose samples are the levels themselves.
  bool IsPlain() const {
    return Tag(TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_RGB && bits() >= 8 && bits() <= 16;
  }

  // A tile, or a strip.
  ImageSize BlockOf(ImageSize size) const {
    if (IsTiled()) return {Tag<uint32_t>(TIFFTAG_TILEWIDTH), Tag<uint32_t>(TIFFTAG_TILELENGTH)};
    return {size.width, std::min<int64_t>(Tag<uint32_t>(TIFFTAG_ROWSPERSTRIP), size.height)};
  }

  absl::Status CheckKind() const {
    const int format = Tag(TIFFTAG_SAMPLEFORMAT);
    if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) || bits() > 16) {
      return Refusal(
          "a TIFF image of signed, floating-point or 32-bit samples has no known range; ",
          "give its values in a safetensors file as --data");
    }
    if (TIFFIsCODECConfigured(Tag(TIFFTAG_COMPRESSION)) == 0)
      return Refusal("the TIFF image's compression is not supported");
    if (IsPlain()) {
      if (samples() == colors() || samples() == colors() + 1) return absl::OkStatus();
      return Refusal("a TIFF image of ", samples(), " channels is neither gray nor RGB");
    }
    if (bits() > 8) return Refusal("a TIFF image of more than 8 bits must be gray or RGB");
    std::array<char, 1024> reason{};
    if (TIFFRGBAImageOK(get(), reason.data()) != 0) return absl::OkStatus();
    return Refusal("this kind of TIFF image is not supported (", reason.data(), ")");
  }

  absl::Status RefuseDamaged() const {
    return Refusal("the TIFF image is truncated or damaged",
                   error_.empty() ? "" : " (" + error_ + ")");
  }

  // Palettes, CMYK, YCbCr, and fewer than 8 bits.
  absl::StatusOr<AnyImage> ReadConverted(ImageSize size) {
    const int orientation = Tag(TIFFTAG_ORIENTATION);
    std::vector<uint32_t> packed(size.width * size.height);
    // Asked for the file's own orientation, libtiff leaves the rows as they are stored.
    if (TIFFReadRGBAImageOriented(get(), size.width, size.height, packed.data(), orientation,
                                  /*stop_on_error=*/1) == 0) {
      return RefuseDamaged();
    }
    Image image(size);
    for (size_t i = 0; i < image.pixels.size(); ++i)
      image.pixels[i] = packed[i / Image::kChannels] >> 8 * (i % Image::kChannels) & 0xff;
    return Upright(std::move(image), orientation);
  }

  template <typename Level>
  absl::StatusOr<AnyImage> ReadPlain(ImageSize size) {
    const ImageSize block = BlockOf(size);
    const tmsize_t block_bytes = IsTiled() ? TIFFTileSize(get()) : TIFFStripSize(get());
    const tmsize_t row_bytes = IsTiled() ? TIFFTileRowSize(get()) : TIFFScanlineSize(get());
    if (row_bytes < 1 || block_bytes < row_bytes * block.height) return RefuseDamaged();
    std::vector<uint8_t> buffer(block_bytes);
    BasicImage<Level> image(size);
    const bool is_planar = Tag(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    for (int plane = 0; plane < (is_planar ? colors() : 1); ++plane) {
      for (int64_t top = 0; top < size.height; top += block.height) {
        for (int64_t left = 0; left < size.width; left += block.width) {
          const int64_t rows = std::min(block.height, size.height - top);
          if (ReadBlock(left, top, plane, buffer) < rows * row_bytes) return RefuseDamaged();
          for (int64_t row = 0; row < rows; ++row) {
            CopyRow(&buffer[row * row_bytes], std::min(block.width, size.width - left),
                    is_planar ? std::optional(plane) : std::nullopt, image.At(left, top + row));
          }
        }
      }
    }
    return Upright(std::move(image), Tag(TIFFTAG_ORIENTATION));
  }

  // The number of bytes, or -1.
  tmsize_t ReadBlock(int64_t left, int64_t top, int plane, std::vector<uint8_t>& buffer) {
    if (IsTiled()) return TIFFReadTile(get(), buffer.data(), left, top, 0, plane);
    return TIFFReadEncodedStrip(get(), TIFFComputeStrip(get(), top, plane), buffer.data(),
                                std::ssize(buffer));
  }

  // Samples of 9 to 15 bits are stretched, so that their brightest is that of 16 bits.
  template <typename Level>
  void CopyRow(const uint8_t* row, int64_t width, std::optional<int> plane, Level* rgb) const {
    const int depth = bits(), stride = plane ? 1 : samples();
    const bool is_gray = colors() == 1;
    const bool is_negative = Tag(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_MINISWHITE;
    const uint64_t brightest = (1 << depth) - 1;
    for (int channel = 0; channel < Image::kChannels; ++channel) {
      if (!is_gray && plane && channel != *plane) continue;
      for (int64_t x = 0; x < width; ++x) {
        const uint64_t sample = SampleAt(row, x * stride + (is_gray || plane ? 0 : channel), depth);
        const uint64_t level = is_negative ? brightest - sample : sample;
        rgb[x * Image::kChannels + channel] =
            (level * BasicImage<Level>::kBrightest + brightest / 2) / brightest;
      }
    }
  }

  absl::string_view bytes_;
  toff_t position_ = 0;
  std::string error_;
  // Kept only so that it is not printed.
  std::string warning_;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

}  // namespace

absl::StatusOr<ImageSize> InspectTiff(absl::string_view bytes) { return Tiff(bytes).Inspect(); }

absl::StatusOr<AnyImage> DecodeTiff(absl::string_view bytes) { return Tiff(bytes).Decode(); }

int CountTiffPages(absl::string_view bytes) { return Tiff(bytes).CountPages(); }

}  // namespace zooparity
