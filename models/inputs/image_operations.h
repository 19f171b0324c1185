#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_

#include "models/inputs/image.h"

namespace zooparity {

// Bilinear, in fixed point, and so the same on every CPU. It has the bits of OpenCV's
// INTER_LINEAR_EXACT.
template <typename Level>
BasicImage<Level> Resize(BasicImage<Level> image, ImageSize size);

// Each new pixel is the mean of the area that it covers, in whole numbers.
template <typename Level>
BasicImage<Level> AverageTo(const BasicImage<Level>& image, ImageSize size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_OPERATIONS_H_
