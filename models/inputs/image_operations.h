#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

// All that is asked of OpenCV.

namespace zooparity {

// Decodes all of an image, turned upright and without its alpha channel, or refuses it.
absl::StatusOr<AnyImage> DecodeImage(absl::string_view bytes);

// Does not compress: that would take far longer than making the image.
absl::StatusOr<std::string> EncodePng(const Image& image);

// Bilinear, in fixed point, and so the same on every CPU.
template <typename Level>
absl::StatusOr<BasicImage<Level>> Resize(BasicImage<Level> image, ImageSize size);

// Each new pixel is the mean of the area that it covers. OpenCV does this in floating point, whose
// bits depend on the CPU.
template <typename Level>
BasicImage<Level> AverageTo(const BasicImage<Level>& image, ImageSize size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_
