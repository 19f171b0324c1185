#include "models/inputs/image_decoding.h"

#include "core/base/refusal.h"
#include "models/inputs/bmp.h"
#include "models/inputs/image_format.h"
#include "models/inputs/jpeg.h"
#include "models/inputs/png.h"
#include "models/inputs/tiff.h"
#include "models/inputs/webp.h"

namespace zooparity {
namespace {

absl::Status RefuseFormat() { return Refusal("is not a ", kFormatNames, " image"); }

}  // namespace

absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes) {
  switch (FormatOf(bytes).value_or(ImageFormat::kOther)) {
    case ImageFormat::kJpeg:
      return InspectJpeg(bytes);
    case ImageFormat::kPng:
      return InspectPng(bytes);
    case ImageFormat::kWebp:
      return InspectWebp(bytes);
    case ImageFormat::kBmp:
      return InspectBmp(bytes);
    case ImageFormat::kTiff:
      return InspectTiff(bytes);
    case ImageFormat::kOther:
      break;
  }
  return RefuseFormat();
}

absl::StatusOr<AnyImage> DecodeImage(absl::string_view bytes) {
  switch (FormatOf(bytes).value_or(ImageFormat::kOther)) {
    case ImageFormat::kJpeg:
      return DecodeJpeg(bytes);
    case ImageFormat::kPng:
      return DecodePng(bytes);
    case ImageFormat::kWebp:
      return DecodeWebp(bytes);
    case ImageFormat::kBmp:
      return DecodeBmp(bytes);
    case ImageFormat::kTiff:
      return DecodeTiff(bytes);
    case ImageFormat::kOther:
      break;
  }
  return RefuseFormat();
}

}  // namespace zooparity
