#ifndef ZOOPARITY_MODELS_INPUTS_WEBP_H_
#define ZOOPARITY_MODELS_INPUTS_WEBP_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// As InspectImage and DecodeImage, through libwebp. An animation is refused.
absl::StatusOr<ImageSize> InspectWebp(absl::string_view bytes);
absl::StatusOr<AnyImage> DecodeWebp(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_WEBP_H_
