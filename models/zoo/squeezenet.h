#ifndef ZOOPARITY_MODELS_ZOO_SQUEEZENET_H_
#define ZOOPARITY_MODELS_ZOO_SQUEEZENET_H_

#include <set>

#include "models/zoo/stem.h"

namespace zooparity {

// SqueezeNet 1.0 or 1.1. Its last pooling takes the whole map, which at an image size of 224 is the
// 13x13 window of Gluon's.
struct SqueezeNet {
  static constexpr int kFires = 8;

  // The fire modules, counted from 1, that come after a max pooling.
  std::set<int> FiresAfterPooling() const {
    return minor_version == 0 ? std::set{1, 4, 8} : std::set{1, 3, 5};
  }

  int minor_version = 0;
};

absl::StatusOr<Graph> Build(const SqueezeNet& model, const ModelSize& size);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_SQUEEZENET_H_
