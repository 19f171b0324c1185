#ifndef ZOOPARITY_MODELS_INPUTS_JPEG_CODEC_H_
#define ZOOPARITY_MODELS_INPUTS_JPEG_CODEC_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// InspectImage and DecodeImage, for JPEG.
absl::StatusOr<ImageSize> InspectJpeg(absl::string_view bytes);
absl::StatusOr<Image> DecodeJpeg(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_JPEG_CODEC_H_
