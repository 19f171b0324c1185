#ifndef ZOOPARITY_MODELS_INPUTS_PNG_H_
#define ZOOPARITY_MODELS_INPUTS_PNG_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// As InspectImage and DecodeImage.
absl::StatusOr<ImageSize> InspectPng(absl::string_view bytes);
absl::StatusOr<AnyImage> DecodePng(absl::string_view bytes);

// Does not compress: that would take far longer than making the image.
absl::StatusOr<std::string> EncodePng(const Image& image);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_PNG_H_
