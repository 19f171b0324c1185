#ifndef ZOOPARITY_MODELS_INPUTS_ORIENTATION_H_
#define ZOOPARITY_MODELS_INPUTS_ORIENTATION_H_

#include "absl/strings/string_view.h"
#include "models/inputs/image.h"

namespace zooparity {

// An orientation is TIFF's and Exif's number, from 1 to 8. Any other number means this one.
inline constexpr int kUpright = 1;

// `exif` begins with its byte order. It is upright if it is damaged up to the orientation's entry.
int OrientationInExif(absl::string_view exif);

template <typename Level>
AnyImage Upright(BasicImage<Level> stored, int orientation);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_ORIENTATION_H_
