#ifndef ZOOPARITY_MODELS_ZOO_RESNET_H_
#define ZOOPARITY_MODELS_ZOO_RESNET_H_

#include <vector>

#include "absl/status/statusor.h"
#include "models/zoo/stem.h"

namespace zooparity {

// A ResNet or ResNeXt. The basic blocks are the same in Gluon's model zoo and in torchvision's.
struct ResNet {
  // 1: convolution, batch norm, ReLU. 2: batch norm and ReLU come before each convolution.
  int version = 1;
  bool bottleneck = false;
  std::vector<int> blocks_per_stage;
  // Of the stem. Each later stage doubles it; a bottleneck's output is four times as wide.
  int64_t width = 64;
  Vendor vendor = Vendor::kGluon;
  // For torchvision's bottleneck: how many times wider its 3x3 convolution is, and in how many
  // groups.
  int64_t widening = 1;
  int64_t groups = 1;
};

absl::StatusOr<Graph> Build(const ResNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_RESNET_H_
