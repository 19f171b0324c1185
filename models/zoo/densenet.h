#ifndef ZOOPARITY_MODELS_ZOO_DENSENET_H_
#define ZOOPARITY_MODELS_ZOO_DENSENET_H_

#include <vector>

#include "absl/status/statusor.h"
#include "models/zoo/stem.h"

namespace zooparity {

// A DenseNet-BC. Its last pooling window is a fixed 7x7 in Gluon, and the whole map in torchvision.
struct DenseNet {
  std::vector<int> layers_per_stage;
  int64_t stem_channels = 64;
  // The channels that each layer adds.
  int64_t growth = 32;
  Vendor vendor = Vendor::kGluon;
};

absl::StatusOr<Graph> Build(const DenseNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_DENSENET_H_
