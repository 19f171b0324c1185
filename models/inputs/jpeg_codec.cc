#include "models/inputs/jpeg_codec.h"

// The headers of libjpeg depend on this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <csetjmp>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "models/inputs/exif.h"
#include "models/inputs/image_transforms.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr absl::string_view kEndOfImage = "\xff\xd9";

// Cameras and editors cause these in sound files. After any other warning, libjpeg makes pixels up.
bool IsHarmless(int warning) {
  return warning == JWRN_EXTRANEOUS_DATA || warning == JWRN_JFIF_MAJOR ||
         warning == JWRN_ADOBE_XFORM || warning == JWRN_NOT_SEQUENTIAL;
}

absl::Status RefuseTruncated() { return Refusal("the JPEG image is truncated"); }

// The inks are stored inverted, as Adobe's programs write them.
void CmykToRgb(const std::vector<uint8_t>& cmyk, uint8_t* rgb) {
  for (size_t i = 0; i < cmyk.size(); i += 4) {
    for (size_t ink = 0; ink < 3; ++ink) *rgb++ = (cmyk[i + ink] * cmyk[i + 3] + 127) / 255;
  }
}

class JpegReader {
 public:
  explicit JpegReader(absl::string_view bytes) : bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = Abandon;
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      const bool is_warning = level < 0;
      if (is_warning && !IsHarmless(jpeg->err->msg_code)) Abandon(jpeg);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  absl::StatusOr<ImageSize> ReadHeader() {
    RETURN_IF_ERROR(Call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size());
      jpeg_save_markers(&jpeg_, kExifMarker, /*length_limit=*/0xffff);
      jpeg_read_header(&jpeg_, /*require_image=*/TRUE);
    }));
    const ImageSize size = {jpeg_.image_width, jpeg_.image_height};
    RETURN_IF_ERROR(CheckPixelLimit(size));
    // Look past the header only, since a thumbnail in it has an end marker of its own.
    const absl::string_view scans = bytes_.substr(bytes_.size() - jpeg_.src->bytes_in_buffer);
    if (scans.rfind(kEndOfImage) == scans.npos) return RefuseTruncated();
    return size;
  }

  // Call this before ReadPixels, which frees the markers.
  Orientation ReadOrientation() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      absl::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (absl::ConsumePrefix(&data, {"Exif\0\0", 6})) return ReadExifOrientation(data);
    }
    return Orientation::kUpright;
  }

  absl::Status ReadPixels(Image& image) {
    const bool is_cmyk = jpeg_.out_color_space == JCS_CMYK;
    if (!is_cmyk) jpeg_.out_color_space = JCS_RGB;
    jpeg_.dct_method = JDCT_ISLOW;  // Its SIMD and plain versions agree bit for bit.
    std::vector<uint8_t> cmyk_row(is_cmyk ? image.size.width * 4 : 0);
    return Call([&] {
      jpeg_start_decompress(&jpeg_);
      for (int64_t y = 0; y < image.size.height; ++y) {
        uint8_t* row = is_cmyk ? cmyk_row.data() : image.At(0, y);
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (is_cmyk) CmykToRgb(cmyk_row, image.At(0, y));
      }
      jpeg_finish_decompress(&jpeg_);
    });
  }

 private:
  [[noreturn]] static void Abandon(j_common_ptr jpeg) {
    std::longjmp(static_cast<JpegReader*>(jpeg->client_data)->on_error_, 1);
  }

  // An error jumps out of `calls`, so nothing in it may have a destructor.
  template <typename Calls>
  absl::Status Call(const Calls& calls) {
    if (setjmp(on_error_) != 0) return LastError();
    calls();
    return absl::OkStatus();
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

  absl::string_view bytes_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
};

}  // namespace

absl::StatusOr<ImageSize> InspectJpeg(absl::string_view bytes) {
  return JpegReader(bytes).ReadHeader();
}

absl::StatusOr<Image> DecodeJpeg(absl::string_view bytes) {
  JpegReader reader(bytes);
  ASSIGN_OR_RETURN(const ImageSize size, reader.ReadHeader());
  const Orientation orientation = reader.ReadOrientation();
  Image image(size);
  RETURN_IF_ERROR(reader.ReadPixels(image));
  return TurnUpright(std::move(image), orientation);
}

}  // namespace zooparity
