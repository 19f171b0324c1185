#ifndef ZOOPARITY_MODELS_INPUTS_EXIF_H_
#define ZOOPARITY_MODELS_INPUTS_EXIF_H_

#include "absl/strings/string_view.h"

namespace zooparity {

// How the stored pixels must be turned for display. The values are Exif's.
enum class Orientation {
  kUpright = 1,
  kMirror = 2,
  kRotate180 = 3,
  kFlip = 4,
  kTranspose = 5,
  kRotateClockwise = 6,
  kTransverse = 7,
  kRotateAnticlockwise = 8,
};

// `tiff` is an Exif block from its byte-order mark on. Like an image viewer, this takes an absent
// or damaged tag to mean upright.
Orientation ReadExifOrientation(absl::string_view tiff);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_EXIF_H_
