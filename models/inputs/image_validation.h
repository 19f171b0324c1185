#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_VALIDATION_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_VALIDATION_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

// What cv::imdecode lacks. It takes dozens of formats, allocates whatever a header claims, returns
// a damaged JPEG half-decoded as a success, and lets the codecs complain on stderr.

namespace zooparity {

// Checks the format, the header, the pixel limit and that the end is there, without decoding. The
// size is the stored one, before any Exif rotation.
absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes);

// Checks the same, and then all of a JPEG's or a PNG's compressed data. Returns the same image
// without the common causes of harmless warnings: a JPEG's stray bytes, and a PNG's metadata other
// than Exif.
absl::StatusOr<std::string> ValidateImage(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_VALIDATION_H_
