#ifndef ZOOPARITY_MODELS_ZOO_MOBILENET_H_
#define ZOOPARITY_MODELS_ZOO_MOBILENET_H_

#include <array>

#include "models/zoo/stem.h"

namespace zooparity {

// Gluon's version 2 differs from torchvision's: its first block has an expansion too, and its head
// is a convolution with no bias.
struct MobileNet {
  // Of version 2.
  static constexpr std::array<int, 7> kBlocksPerStage = {1, 2, 3, 4, 3, 3, 1};

  int version = 1;
  // Multiplies the number of channels.
  double width = 1;
  Vendor vendor = Vendor::kGluon;
};

absl::StatusOr<Graph> Build(const MobileNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_MOBILENET_H_
