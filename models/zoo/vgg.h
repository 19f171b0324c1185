#ifndef ZOOPARITY_MODELS_ZOO_VGG_H_
#define ZOOPARITY_MODELS_ZOO_VGG_H_

#include <vector>

#include "models/zoo/stem.h"

// The plain stacks: convolutions, then three dense layers. Neither has torchvision's adaptive
// pooling before those, which does nothing at an image size of 224.

namespace zooparity {

struct Vgg {
  std::vector<int> layers_per_stage;
  bool batch_norm = false;
};

struct AlexNet {};

absl::StatusOr<Graph> Build(const Vgg& model, const ModelSize& size);
absl::StatusOr<Graph> Build(const AlexNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_VGG_H_
