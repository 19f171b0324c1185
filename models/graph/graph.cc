#include "models/graph/graph.h"

#include <utility>

#include "absl/strings/ascii.h"

namespace zooparity {

std::string FamilyName(const Node& node) {
  if (!node.family.empty()) return node.family;
  if (node.is_input()) return "input";
  if (node.is_parameter()) return "parameter";
  if (node.is_dropout()) return "dropout";
  if (node.opcode == BATCH_NORM_TRAINING) return "batch_norm";
  if (node.opcode == WEIGHTED_SUM || node.opcode == BROADCAST_ADD) return "add";
  return absl::AsciiStrToLower(
      node.opcode == ACTIVATION ? Activation::Function_Name(node.attributes.activation().function())
                                : Opcode_Name(node.opcode));
}

void DropUnneeded(Graph& graph) {
  std::vector<bool> needed(graph.nodes.size());
  needed[0] = true;
  for (const Graph::Output& output : graph.outputs) needed[output.node] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    for (const NodeId input : graph.nodes[id].inputs) needed[input] = needed[input] || needed[id];
  }
  std::vector<NodeId> renumbered(needed.size());
  std::vector<Node> kept;
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    renumbered[id] = static_cast<NodeId>(kept.size());
    for (NodeId& input : kept.emplace_back(std::move(graph.nodes[id])).inputs)
      input = renumbered[input];
  }
  graph.nodes = std::move(kept);
  for (Graph::Output& output : graph.outputs) output.node = renumbered[output.node];
}

TensorKey InputKey(const Graph& graph, NodeId input) {
  return input == 0 ? ImagesKey()
                    : TensorKey(graph.nodes[input].name, v1::PHASE_UNSPECIFIED, "input");
}

int64_t CountTrainableParameters(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes) {
    for (const Parameter& parameter : node.parameters) {
      if (parameter.trainable) count += ElementCount(parameter.shape);
    }
  }
  return count;
}

}  // namespace zooparity
