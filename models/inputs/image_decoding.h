#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// Checks the format, the header, the pixel limit and that the end is there, without decoding. The
// size is the stored one, before any Exif rotation.
absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes);

// Decodes all of an image, turned upright and without its alpha channel, or refuses it. It prints
// nothing. A JPEG, PNG or BMP has the very pixels that OpenCV 4.6 gives, as MXNet's inputs had, and
// the seeds of stored runs depend on that.
absl::StatusOr<AnyImage> DecodeImage(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_
