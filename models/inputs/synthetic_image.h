#ifndef ZOOPARITY_MODELS_INPUTS_SYNTHETIC_IMAGE_H_
#define ZOOPARITY_MODELS_INPUTS_SYNTHETIC_IMAGE_H_

#include <cstdint>

#include "models/inputs/image.h"

namespace zooparity {

// Paints a square image with what a photograph offers a network: smooth shading, edges, texture and
// grain, under lighting of its own. White noise would not do, since all such images look alike
// after a few layers, which leaves batch norm next to no variance. Integer arithmetic throughout.
Image PaintSyntheticImage(uint64_t seed, int64_t index, int side);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_SYNTHETIC_IMAGE_H_
