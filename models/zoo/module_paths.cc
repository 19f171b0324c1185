#include "models/zoo/module_paths.h"

#include "absl/strings/ascii.h"

namespace zooparity {

ZooLayer::ZooLayer(const Graph& graph, NodeId id)
    : id(id), name(graph.nodes[id].name), is_norm(graph.nodes[id].opcode == BATCH_NORM_TRAINING) {
  for (size_t i = 1; i < name.size(); ++i) {
    if (absl::ascii_isdigit(name[i]) && !absl::ascii_isdigit(name[i - 1]))
      numbers.push_back(std::stoi(name.substr(i)));
  }
}

}  // namespace zooparity
