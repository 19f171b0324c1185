#ifndef ZOOPARITY_MODELS_ZOO_CONVNEXT_H_
#define ZOOPARITY_MODELS_ZOO_CONVNEXT_H_

#include <string>
#include <vector>

#include "models/zoo/module_paths.h"
#include "models/zoo/stem.h"

namespace zooparity {

// The width doubles with each stage.
struct ConvNeXt {
  std::vector<int> blocks_per_stage;
  int64_t width = 96;
};

absl::StatusOr<Graph> Build(const ConvNeXt& model, const ModelSize& size);
std::string PathOf(const ConvNeXt& model, const ZooLayer& layer, Scheme scheme);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_CONVNEXT_H_
