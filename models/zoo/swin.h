#ifndef ZOOPARITY_MODELS_ZOO_SWIN_H_
#define ZOOPARITY_MODELS_ZOO_SWIN_H_

#include <string>
#include <vector>

#include "models/zoo/module_paths.h"
#include "models/zoo/stem.h"

namespace zooparity {

// The first version of the Swin transformer. The width doubles with each stage. As in torchvision,
// a map that its windows do not tile is padded with zeros.
struct Swin {
  std::vector<int> blocks_per_stage;
  int64_t width = 96;
};

absl::StatusOr<Graph> Build(const Swin& model, const ModelSize& size);
std::string PathOf(const Swin& model, const ZooLayer& layer, Scheme scheme);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_SWIN_H_
