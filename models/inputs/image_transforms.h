#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_TRANSFORMS_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_TRANSFORMS_H_

#include "absl/status/statusor.h"
#include "models/inputs/exif.h"
#include "models/inputs/image.h"

namespace zooparity {

// Bilinear, in fixed point, and so the same on every CPU.
absl::StatusOr<Image> Resize(Image image, ImageSize size);

absl::StatusOr<Image> TurnUpright(Image image, Orientation orientation);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_TRANSFORMS_H_
