#ifndef ZOOPARITY_MODELS_ZOO_DENSENET_H_
#define ZOOPARITY_MODELS_ZOO_DENSENET_H_

#include <vector>

#include "absl/status/statusor.h"
#include "models/zoo/stem.h"

namespace zooparity {

// A DenseNet-BC as MXNet's Gluon model zoo builds it. Its last pooling window is a fixed 7x7.
struct DenseNet {
  std::vector<int> layers_per_stage;
  int64_t stem_channels = 64;
  // The channels that each layer adds.
  int64_t growth = 32;
};

absl::StatusOr<Graph> Build(const DenseNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_DENSENET_H_
