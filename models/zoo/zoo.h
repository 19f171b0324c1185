#ifndef ZOOPARITY_MODELS_ZOO_ZOO_H_
#define ZOOPARITY_MODELS_ZOO_ZOO_H_

#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "models/zoo/convnext.h"
#include "models/zoo/densenet.h"
#include "models/zoo/efficientnet.h"
#include "models/zoo/every_layer.h"
#include "models/zoo/mobilenet.h"
#include "models/zoo/resnet.h"
#include "models/zoo/squeezenet.h"
#include "models/zoo/swin.h"
#include "models/zoo/vgg.h"
#include "models/zoo/vit.h"

namespace zooparity {

struct ZooModel {
  std::string name;
  std::variant<ResNet, DenseNet, Vgg, AlexNet, SqueezeNet, MobileNet, MbConvNet, ConvNeXt, ViT,
               Swin, EveryLayer>
      architecture;
  // Gluon has no such model.
  bool is_recent = false;

  // An image that is too small is refused with the smallest size that would do.
  absl::StatusOr<Graph> Build(const ModelSize& size) const;
  int64_t SmallestImageSize() const;
  std::string Summary() const;
};

const std::vector<ZooModel>& Zoo();

// Also knows kSelfTestModel. An unknown name is refused with the list of known ones.
absl::StatusOr<const ZooModel*> FindZooModel(const std::string& name);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_ZOO_H_
