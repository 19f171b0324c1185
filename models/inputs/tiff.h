#ifndef ZOOPARITY_MODELS_INPUTS_TIFF_H_
#define ZOOPARITY_MODELS_INPUTS_TIFF_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// As InspectImage and DecodeImage, of the first page.
absl::StatusOr<ImageSize> InspectTiff(absl::string_view bytes);
absl::StatusOr<AnyImage> DecodeTiff(absl::string_view bytes);

// Thumbnails and masks do not count.
int CountTiffPages(absl::string_view bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_TIFF_H_
