#include "models/inputs/jpeg.h"

// The headers of libjpeg depend on this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <csetjmp>
#include <utility>
#include <vector>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/orientation.h"

// libjpeg reports an error by a long jump, so nothing with a destructor may be made between a
// setjmp and a call into it.

namespace zooparity {
namespace {

constexpr int kInks = 4;

// Adobe stores the inks inverted, so that 255 is none.
void InksToRgb(const std::vector<uint8_t>& cmyk, uint8_t* rgb) {
  for (size_t i = 0; i < cmyk.size(); i += kInks) {
    const int black = cmyk[i + 3];
    for (int c = 0; c < Image::kChannels; ++c) *rgb++ = black - ((255 - cmyk[i + c]) * black >> 8);
  }
}

class Jpeg {
 public:
  explicit Jpeg(absl::string_view bytes) : bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) { std::longjmp(Of(jpeg).on_error_, 1); };
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0) Of(jpeg).HandleWarning();
    };
  }
  Jpeg(const Jpeg&) = delete;
  Jpeg& operator=(const Jpeg&) = delete;
  ~Jpeg() { jpeg_destroy_decompress(&jpeg_); }

  absl::StatusOr<ImageSize> ReadHeader() {
    if (setjmp(on_error_) != 0) return LastError();
    jpeg_create_decompress(&jpeg_);
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size());
    jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, /*length_limit=*/0xffff);
    jpeg_read_header(&jpeg_, /*require_image=*/TRUE);
    const ImageSize size = {jpeg_.image_width, jpeg_.image_height};
    RETURN_IF_ERROR(CheckPixelLimit(size));
    // Look for the end marker past the header only, since a thumbnail in it has one of its own.
    if (bytes_.find("\xff\xd9", Position()) == bytes_.npos) return RefuseTruncated();
    return size;
  }

  absl::StatusOr<AnyImage> Decode() {
    ASSIGN_OR_RETURN(const ImageSize size, ReadHeader());
    const int orientation = Orientation();
    Image image(size);
    std::vector<uint8_t> inks(jpeg_.num_components == kInks ? size.width * kInks : 0);
    RETURN_IF_ERROR(ReadRows(image, inks));
    return Upright(std::move(image), orientation);
  }

 private:
  static Jpeg& Of(j_common_ptr jpeg) { return *static_cast<Jpeg*>(jpeg->client_data); }

  static absl::Status RefuseTruncated() { return Refusal("the JPEG image is truncated"); }

  // Only the first APP1 segment counts, whatever it holds.
  int Orientation() const {
    constexpr size_t kLabelBytes = 6;
    const jpeg_marker_struct* const first = jpeg_.marker_list;
    if (first == nullptr || first->data_length <= kLabelBytes) return kUpright;
    return OrientationInExif({reinterpret_cast<const char*>(first->data) + kLabelBytes,
                              first->data_length - kLabelBytes});
  }

  // `inks` holds one row of a CMYK image, and is empty for any other.
  absl::Status ReadRows(Image& image, std::vector<uint8_t>& inks) {
    if (setjmp(on_error_) != 0) return LastError();
    jpeg_.out_color_space = inks.empty() ? JCS_RGB : JCS_CMYK;
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      uint8_t* const rgb = image.At(0, jpeg_.output_scanline);
      JSAMPROW row = inks.empty() ? rgb : inks.data();
      jpeg_read_scanlines(&jpeg_, &row, 1);
      InksToRgb(inks, rgb);
    }
    jpeg_finish_decompress(&jpeg_);
    return absl::OkStatus();
  }

  size_t Position() const { return bytes_.size() - jpeg_.src->bytes_in_buffer; }

  // Cameras and editors cause the listed warnings in sound files. After any other, libjpeg makes
  // pixels up.
  void HandleWarning() {
    switch (errors_.msg_code) {
      case JWRN_EXTRANEOUS_DATA:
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

  absl::string_view bytes_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf on_error_ = {};
};

}  // namespace

absl::StatusOr<ImageSize> InspectJpeg(absl::string_view bytes) { return Jpeg(bytes).ReadHeader(); }

absl::StatusOr<AnyImage> DecodeJpeg(absl::string_view bytes) { return Jpeg(bytes).Decode(); }

}  // namespace zooparity
