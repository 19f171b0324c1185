#ifndef ZOOPARITY_MODELS_ZOO_MODULE_PATHS_H_
#define ZOOPARITY_MODELS_ZOO_MODULE_PATHS_H_

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "models/graph/graph.h"

// Each architecture has a PathOf(model, layer, scheme), which gives the path of the framework's
// module for one of our layers. In a Sequential, that is a position. For a parameter that is a node
// of its own it gives the whole name, and a path that ends in an underscore is followed by no dot.

namespace zooparity {

enum class Scheme { kGluonExport, kGluon, kTorchvision, kTimm, kTransformers };

// One of our layers, with its name taken apart: "stage2.block1.conv3" has the numbers 2, 1 and 3.
struct ZooLayer {
  ZooLayer(const Graph& graph, NodeId id);

  bool Has(absl::string_view part) const { return absl::StrContains(name, part); }
  // What follows the last dot.
  std::string Role() const { return name.substr(name.rfind('.') + 1); }

  NodeId id;
  std::string name;
  // A batch norm.
  bool is_norm;
  std::vector<int> numbers;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_MODULE_PATHS_H_
