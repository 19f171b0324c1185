#ifndef ZOOPARITY_MODELS_ZOO_EFFICIENTNET_H_
#define ZOOPARITY_MODELS_ZOO_EFFICIENTNET_H_

#include <string>
#include <vector>

#include "models/zoo/module_paths.h"
#include "models/zoo/stem.h"

namespace zooparity {

// EfficientNet and MobileNet v3, which are both made of inverted residual blocks with squeeze and
// excitation.
struct MbConvNet {
  struct Block {
    int64_t window, expanded, channels;
    // The channels that the squeeze leaves. 0 means that the block has none.
    int64_t squeezed;
    int64_t stride = 1;
    bool has_relu = false;
  };

  std::vector<std::vector<Block>> stages;
  // The width of MobileNet's hidden dense layer. EfficientNet has none.
  int64_t hidden = 0;
  // Of batch norm.
  double epsilon = 1e-5, momentum = 0.1;
  // torchvision's and timm's MobileNets differ in those two, so each takes only its own weights.
  std::vector<Scheme> schemes = {Scheme::kTorchvision, Scheme::kTimm};

  bool is_mobilenet() const { return hidden > 0; }
};

// `depth` multiplies the blocks of each stage of B0.
MbConvNet EfficientNet(double depth);
MbConvNet MobileNetV3(bool is_large, Scheme scheme);

absl::StatusOr<Graph> Build(const MbConvNet& model, const ModelSize& size);
std::string PathOf(const MbConvNet& model, const ZooLayer& layer, Scheme scheme);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_EFFICIENTNET_H_
