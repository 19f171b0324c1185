#ifndef ZOOPARITY_MODELS_ZOO_VIT_H_
#define ZOOPARITY_MODELS_ZOO_VIT_H_

#include <string>

#include "models/zoo/module_paths.h"
#include "models/zoo/stem.h"

namespace zooparity {

// The vision transformer. The image size sets the length of its table of positions.
struct ViT {
  int64_t patch = 16;
  int blocks = 12;
  int64_t width = 768;
  int64_t heads = 12;
};

absl::StatusOr<Graph> Build(const ViT& model, const ModelSize& size);
std::string PathOf(const ViT& model, const ZooLayer& layer, Scheme scheme);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_VIT_H_
