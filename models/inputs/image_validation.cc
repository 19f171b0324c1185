#include "models/inputs/image_validation.h"

// The headers of libjpeg depend on this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_format.h"
#include "models/inputs/tiff.h"
#include "models/inputs/webp.h"

// Both libraries report an error by a long jump, so nothing with a destructor may be alive between
// a setjmp and a call into them.

namespace zooparity {
namespace {

class JpegValidator {
 public:
  explicit JpegValidator(absl::string_view bytes) : bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) { std::longjmp(Of(jpeg).on_error_, 1); };
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0) Of(jpeg).HandleWarning();
    };
  }
  JpegValidator(const JpegValidator&) = delete;
  JpegValidator& operator=(const JpegValidator&) = delete;
  ~JpegValidator() { jpeg_destroy_decompress(&jpeg_); }

  absl::StatusOr<ImageSize> ReadHeader() {
    if (setjmp(on_error_) != 0) return LastError();
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size());
    jpeg_read_header(&jpeg_, /*require_image=*/TRUE);
    const ImageSize size = {jpeg_.image_width, jpeg_.image_height};
    RETURN_IF_ERROR(CheckPixelLimit(size));
    // Look for the end marker past the header only, since a thumbnail in it has one of its own.
    if (bytes_.find("\xff\xd9", Position()) == bytes_.npos) return RefuseTruncated();
    return size;
  }

  absl::StatusOr<std::string> ReadAll() && {
    RETURN_IF_ERROR(ReadHeader().status());
    std::string row(size_t{jpeg_.image_width} * jpeg_.num_components, '\0');
    if (setjmp(on_error_) != 0) return LastError();
    jpeg_.scale_denom = 8;  // Reads every coefficient, and skips most of the arithmetic.
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      auto* samples = reinterpret_cast<JSAMPROW>(row.data());
      jpeg_read_scanlines(&jpeg_, &samples, 1);
    }
    jpeg_finish_decompress(&jpeg_);
    return std::move(bytes_);
  }

 private:
  static JpegValidator& Of(j_common_ptr jpeg) {
    return *static_cast<JpegValidator*>(jpeg->client_data);
  }

  static absl::Status RefuseTruncated() { return Refusal("the JPEG image is truncated"); }

  size_t Position() const { return bytes_.size() - jpeg_.src->bytes_in_buffer; }

  // Cameras and editors cause the listed warnings in sound files. After any other, libjpeg makes
  // pixels up.
  void HandleWarning() {
    switch (errors_.msg_code) {
      case JWRN_EXTRANEOUS_DATA:
        // Turn the bytes just skipped into the padding that may precede any marker. With restart
        // markers, the count can include bytes from elsewhere.
        if (jpeg_.restart_interval == 0) {
          const size_t count = std::min<size_t>(errors_.msg_parm.i[0], Position());
          std::fill_n(&bytes_[Position() - count], count, '\xff');
        }
        return;
      case JWRN_ADOBE_XFORM:
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return;
      default:
        std::longjmp(on_error_, 1);
    }
  }

  absl::Status LastError() {
    if (errors_.msg_code == JWRN_JPEG_EOF) return RefuseTruncated();
    char message[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) return absl::ResourceExhaustedError(message);
    if (errors_.msg_code == JERR_SOF_UNSUPPORTED || errors_.msg_code == JERR_BAD_PRECISION) {
      return Refusal("lossless, hierarchical and 12-bit JPEG are not supported; convert it to PNG");
    }
    return Refusal("the JPEG image is damaged (", message, ")");
  }

  std::string bytes_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
};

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

class PngValidator {
 public:
  explicit PngValidator(absl::string_view bytes)
      : bytes_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, &error_, Abandon,
                                    /*warn_fn=*/[](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngValidator(const PngValidator&) = delete;
  PngValidator& operator=(const PngValidator&) = delete;
  ~PngValidator() { png_destroy_read_struct(&png_, &info_, nullptr); }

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

  absl::StatusOr<std::string> ReadAll() && {
    RETURN_IF_ERROR(ReadHeader().status());
    if (setjmp(png_jmpbuf(png_)) != 0) return LastError();
    const uint32_t rows = png_set_interlace_handling(png_) * png_get_image_height(png_, info_);
    for (uint32_t row = 0; row < rows; ++row) png_read_row(png_, nullptr, nullptr);
    png_read_end(png_, info_);
    return std::move(bytes_);
  }

 private:
  [[noreturn]] static void Abandon(png_structp png, const char* message) {
    *static_cast<std::string*>(png_get_error_ptr(png)) = message;
    png_longjmp(png, 1);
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

// OpenCV finds the end of a run-length encoded one missing as it decodes.
absl::StatusOr<ImageSize> InspectBmp(absl::string_view bytes) {
  const auto field = [&]<typename Number>(size_t offset, Number value) -> int64_t {
    if (offset + sizeof(value) <= bytes.size()) std::memcpy(&value, &bytes[offset], sizeof(value));
    return value;
  };
  // OS/2's header has lengths of 16 bits, and no compression.
  const bool is_short = field(14, uint32_t{}) == 12;
  const ImageSize size = is_short ? ImageSize{field(18, uint16_t{}), field(20, uint16_t{})}
                                  : ImageSize{field(18, int32_t{}), std::abs(field(22, int32_t{}))};
  const int64_t bits = field(is_short ? 24 : 28, uint16_t{});
  const int64_t compression = is_short ? 0 : field(30, uint32_t{});
  if (size.width < 1 || size.height < 1 || bits < 1) return Refusal("the BMP image is damaged");
  RETURN_IF_ERROR(CheckPixelLimit(size));
  if (compression > 3) return Refusal("the BMP image's compression is not supported");
  const bool has_runs = compression == 1 || compression == 2;
  const int64_t row_bytes = has_runs ? 0 : (size.width * bits + 31) / 32 * 4;
  if (field(10, uint32_t{}) + row_bytes * size.height > std::ssize(bytes))
    return Refusal("the BMP image is truncated");
  return size;
}

}  // namespace

absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes) {
  switch (FormatOf(bytes).value_or(ImageFormat::kOther)) {
    case ImageFormat::kJpeg:
      return JpegValidator(bytes).ReadHeader();
    case ImageFormat::kPng:
      return PngValidator(bytes).ReadHeader();
    case ImageFormat::kWebp:
      return InspectWebp(bytes);
    case ImageFormat::kBmp:
      return InspectBmp(bytes);
    case ImageFormat::kTiff:
      return InspectTiff(bytes);
    case ImageFormat::kOther:
      break;
  }
  return Refusal("is not a ", kFormatNames, " image");
}

absl::StatusOr<std::string> ValidateImage(absl::string_view bytes) {
  if (FormatOf(bytes) == ImageFormat::kJpeg) return JpegValidator(bytes).ReadAll();
  if (FormatOf(bytes) == ImageFormat::kPng) return PngValidator(bytes).ReadAll();
  RETURN_IF_ERROR(InspectImage(bytes).status());
  return std::string(bytes);
}

}  // namespace zooparity
