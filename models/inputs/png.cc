#include "models/inputs/png.h"

#include <png.h>

#include <bit>
#include <csetjmp>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_format.h"
#include "models/inputs/orientation.h"

// libpng reports an error by a long jump, so nothing with a destructor may be made between a setjmp
// and a call into it.

namespace zooparity {
namespace {

[[noreturn]] void Abandon(png_structp png, const char* message) {
  *static_cast<std::string*>(png_get_error_ptr(png)) = message;
  png_longjmp(png, 1);
}

void IgnoreWarning(png_structp /*png*/, const char* /*message*/) {}

// A chunk is a length, a name, the data and a checksum. Optional ones begin in lower case.
absl::StatusOr<std::string> DropPngMetadata(absl::string_view bytes) {
  constexpr size_t kFraming = 12;
  std::string kept(kPngSignature);
  for (bytes.remove_prefix(kept.size()); bytes.size() >= kFraming;) {
    const size_t size = kFraming + png_get_uint_32(reinterpret_cast<png_const_bytep>(bytes.data()));
    if (size > bytes.size()) break;
    const absl::string_view name = bytes.substr(4, 4);
    if (!absl::ascii_islower(name[0]) || name == "eXIf") kept.append(bytes.data(), size);
    if (name == "IEND") return kept;
    bytes.remove_prefix(size);
  }
  return Refusal("the PNG image is truncated");
}

class PngReader {
 public:
  explicit PngReader(absl::string_view bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &error_, Abandon, IgnoreWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<ImageSize> ReadHeader() {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory in libpng");
    ASSIGN_OR_RETURN(bytes_, DropPngMetadata(bytes_));
    unread_ = bytes_;
    if (setjmp(png_jmpbuf(png_)) != 0) return LastError();
    png_set_read_fn(png_, &unread_, Supply);
    png_read_info(png_, info_);
    const ImageSize size = {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
    RETURN_IF_ERROR(CheckPixelLimit(size));
    return size;
  }

  absl::StatusOr<AnyImage> Decode() {
    ASSIGN_OR_RETURN(const ImageSize size, ReadHeader());
    return png_get_bit_depth(png_, info_) == 16 ? DecodeAs<uint16_t>(size)
                                                : DecodeAs<uint8_t>(size);
  }

 private:
  template <typename Level>
  absl::StatusOr<AnyImage> DecodeAs(ImageSize size) {
    BasicImage<Level> image(size);
    RETURN_IF_ERROR(ReadRows(image));
    // It may also follow the pixels.
    png_uint_32 length = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &length, &exif);
    return Upright(std::move(image), OrientationInExif({reinterpret_cast<char*>(exif), length}));
  }

  template <typename Level>
  absl::Status ReadRows(BasicImage<Level>& image) {
    if (setjmp(png_jmpbuf(png_)) != 0) return LastError();
    png_set_expand(png_);
    png_set_gray_to_rgb(png_);
    png_set_strip_alpha(png_);
    if constexpr (std::endian::native == std::endian::little) png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < image.size.height; ++y)
        png_read_row(png_, reinterpret_cast<png_bytep>(image.At(0, y)), nullptr);
    }
    png_read_end(png_, info_);
    return absl::OkStatus();
  }

  static void Supply(png_structp png, png_bytep destination, size_t size) {
    auto& unread = *static_cast<absl::string_view*>(png_get_io_ptr(png));
    if (size > unread.size()) png_error(png, "a chunk runs past the end");
    std::memcpy(destination, unread.data(), size);
    unread.remove_prefix(size);
  }

  absl::Status LastError() const { return Refusal("the PNG image is damaged (", error_, ")"); }

  std::string bytes_;
  absl::string_view unread_;
  std::string error_;
  png_structp png_;
  png_infop info_;
};

// Returns whether it succeeded.
bool WriteRows(png_structp png, png_infop info, const Image& image) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_IHDR(png, info, image.size.width, image.size.height, /*bit_depth=*/8, PNG_COLOR_TYPE_RGB,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_set_compression_level(png, 0);
  png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
  png_write_info(png, info);
  for (int64_t y = 0; y < image.size.height; ++y) png_write_row(png, image.At(0, y));
  png_write_end(png, info);
  return true;
}

}  // namespace

absl::StatusOr<ImageSize> InspectPng(absl::string_view bytes) {
  return PngReader(bytes).ReadHeader();
}

absl::StatusOr<AnyImage> DecodePng(absl::string_view bytes) { return PngReader(bytes).Decode(); }

absl::StatusOr<std::string> EncodePng(const Image& image) {
  std::string bytes, error = "out of memory";
  const auto append = [](png_structp png, png_bytep data, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(data), size);
  };
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &error, Abandon, IgnoreWarning);
  png_infop info = png_create_info_struct(png);
  png_set_write_fn(png, &bytes, append, /*output_flush_fn=*/[](png_structp) {});
  const bool is_written = info != nullptr && WriteRows(png, info, image);
  png_destroy_write_struct(&png, &info);
  if (is_written) return bytes;
  return absl::InternalError(absl::StrCat("cannot encode a PNG image: ", error));
}

}  // namespace zooparity
