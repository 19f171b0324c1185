#ifndef ZOOPARITY_MODELS_INPUTS_JPEG_H_
#define ZOOPARITY_MODELS_INPUTS_JPEG_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// As InspectImage and DecodeImage.
absl::StatusOr<ImageSize> InspectJpeg(absl::string_view bytes);
absl::StatusOr<AnyImage> DecodeJpeg(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_JPEG_H_
