#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

// JPEG and PNG, told apart by their first bytes. The codecs are called directly, because
// cv::imdecode returns a damaged JPEG half-decoded, as a success, and complains on stderr.

namespace zooparity {

// Eight bytes are enough to tell.
bool IsJpegOrPng(absl::string_view bytes);

// Checks the header, the pixel limit and that the end is there, without decoding. The size is the
// stored one, before any Exif rotation.
absl::StatusOr<ImageSize> InspectImage(absl::string_view bytes);

// Decodes all of the image, turned upright and without its alpha channel, or refuses it.
absl::StatusOr<Image> DecodeImage(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_DECODING_H_
