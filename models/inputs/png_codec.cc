#include "models/inputs/png_codec.h"

#include <png.h>

#include <csetjmp>
#include <cstring>
#include <utility>

#include "models/inputs/exif.h"
#include "models/inputs/image_transforms.h"
#include "proto/status_macros.h"

// libpng's simplified interface applies gamma, through libm, so this uses the full one.

namespace zooparity {
namespace {

// The last chunk's name and checksum.
constexpr absl::string_view kEndChunk = "IEND\xae\x42\x60\x82";

// Keeps the message in the string that was given to libpng as its error pointer.
[[noreturn]] void Abandon(png_structp png, const char* message) {
  *static_cast<std::string*>(png_get_error_ptr(png)) = message;
  png_longjmp(png, 1);
}

// Warnings concern metadata, such as a faulty colour profile.
void IgnoreWarning(png_structp, const char*) {}

// An error jumps out of `calls`, so nothing in it may have a destructor.
template <typename Calls>
bool Succeeds(png_structp png, const Calls& calls) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  calls();
  return true;
}

class PngReader {
 public:
  explicit PngReader(absl::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &error_, Abandon, IgnoreWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  absl::StatusOr<ImageSize> ReadHeader() {
    if (info_ == nullptr) return absl::ResourceExhaustedError("out of memory in libpng");
    if (unread_.rfind(kEndChunk) == unread_.npos) return Refusal("the PNG image is truncated");
    png_set_read_fn(png_, &unread_, Supply);
    if (!Succeeds(png_, [&] { png_read_info(png_, info_); })) return LastError();
    const ImageSize size = {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
    RETURN_IF_ERROR(CheckPixelLimit(size));
    return size;
  }

  absl::Status ReadPixels(Image& image) {
    const bool is_read = Succeeds(png_, [&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      const int passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = 0; y < image.size.height; ++y) png_read_row(png_, image.At(0, y), nullptr);
      }
      png_read_end(png_, info_);
    });
    return is_read ? absl::OkStatus() : LastError();
  }

  // Call this after ReadPixels, since the Exif chunk may follow them.
  Orientation ReadOrientation() const {
    png_uint_32 size = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &size, &exif);
    return ReadExifOrientation({reinterpret_cast<const char*>(exif), size});
  }

 private:
  static void Supply(png_structp png, png_bytep destination, size_t size) {
    auto& unread = *static_cast<absl::string_view*>(png_get_io_ptr(png));
    if (size > unread.size()) png_error(png, "a chunk runs past the end");
    std::memcpy(destination, unread.data(), size);
    unread.remove_prefix(size);
  }

  absl::Status LastError() const { return Refusal("the PNG image is damaged (", error_, ")"); }

  absl::string_view unread_;
  std::string error_;
  png_structp png_;
  png_infop info_;
};

void AppendToString(png_structp png, png_bytep bytes, size_t size) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), size);
}

}  // namespace

absl::StatusOr<ImageSize> InspectPng(absl::string_view bytes) {
  return PngReader(bytes).ReadHeader();
}

absl::StatusOr<Image> DecodePng(absl::string_view bytes) {
  PngReader reader(bytes);
  ASSIGN_OR_RETURN(const ImageSize size, reader.ReadHeader());
  Image image(size);
  RETURN_IF_ERROR(reader.ReadPixels(image));
  return TurnUpright(std::move(image), reader.ReadOrientation());
}

absl::StatusOr<std::string> EncodePng(const Image& image) {
  std::string bytes;
  std::string error = "out of memory";
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &error, Abandon, IgnoreWarning);
  png_infop info = png_create_info_struct(png);
  const auto write = [&] {
    png_set_write_fn(png, &bytes, AppendToString, /*output_flush_fn=*/[](png_structp) {});
    png_set_compression_level(png, 0);
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_NONE);
    png_set_IHDR(png, info, image.size.width, image.size.height, /*bit_depth=*/8,
                 PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_BASE,
                 PNG_FILTER_TYPE_BASE);
    png_write_info(png, info);
    for (int64_t y = 0; y < image.size.height; ++y) png_write_row(png, image.At(0, y));
    png_write_end(png, info);
  };
  const bool is_written = info != nullptr && Succeeds(png, write);
  png_destroy_write_struct(&png, &info);
  if (!is_written) return absl::InternalError("libpng: " + error);
  return bytes;
}

}  // namespace zooparity
