#include "models/inputs/image_decoding.h"

#include "absl/strings/match.h"
#include "models/inputs/jpeg_codec.h"
#include "models/inputs/png_codec.h"

namespace zooparity {
namespace {

bool IsJpeg(absl::string_view bytes) { return absl::StartsWith(bytes, "\xff\xd8\xff"); }
bool IsPng(absl::string_view bytes) { return absl::StartsWith(bytes, "\x89PNG\r\n\x1a\n"); }

absl::Status RefuseFormat() { return Refusal("is not a JPEG or PNG image"); }

}  // namespace

bool IsJpegOrPng(absl::string_view bytes) { return IsJpeg(bytes) || IsPng(bytes); }

absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes) {
  if (IsJpeg(bytes)) return InspectJpeg(bytes);
  if (IsPng(bytes)) return InspectPng(bytes);
  return RefuseFormat();
}

absl::StatusOr<Image> DecodeImage(absl::string_view bytes) {
  if (IsJpeg(bytes)) return DecodeJpeg(bytes);
  if (IsPng(bytes)) return DecodePng(bytes);
  return RefuseFormat();
}

}  // namespace zooparity
