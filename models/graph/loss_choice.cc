#include "models/graph/loss_choice.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

bool IsMatrixOfScores(const Graph& graph) {
  const Shape& shape = graph.outputs[0].shape;
  return shape.size() >= 2 && shape[0] == graph.nodes[0].shape[0] &&
         ElementCount(shape) == shape[0] * shape[1];
}

// Goes back from `id`, past dropout if asked and past these opcodes, to the first other node.
const Node& Behind(const Graph& graph, NodeId id, const std::set<Opcode>& opcodes,
                   bool past_dropout = false) {
  while (opcodes.contains(graph.nodes[id].opcode) || (past_dropout && graph.nodes[id].is_dropout()))
    id = graph.nodes[id].inputs[0];
  return graph.nodes[id];
}

}  // namespace

bool CouldClassify(const Graph& graph) {
  return graph.outputs.size() == 1 && IsMatrixOfScores(graph) && graph.outputs[0].shape[1] > 1;
}

bool EndsAsClassifier(const Graph& graph) {
  if (std::ranges::count_if(graph.nodes, &Node::is_input) > 1) return false;
  // SqueezeNet's head is a convolution, ReLU and pooling.
  const NodeId output = graph.outputs[0].node;
  const Opcode head =
      Behind(graph, output, {RESHAPE, BROADCAST_ADD, AVERAGE_POOL, MAX_POOL, RESAMPLE, RELU},
             /*past_dropout=*/true)
          .opcode;
  const bool is_biased_dense =
      head == WEIGHTED_SUM && Behind(graph, output, {RESHAPE, WEIGHTED_SUM}).opcode == DENSE;
  return head == DENSE || head == CONVOLUTION || head == SOFTMAX || head == LOG_SOFTMAX ||
         is_biased_dense;
}

absl::Status UseCrossEntropy(Graph& graph) {
  Graph::Output& output = graph.outputs[0];
  if (!IsMatrixOfScores(graph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the cross-entropy needs a score for each class of each sample, but the output ",
        output.name, " is ", ShapeName(output.shape)));
  }
  output.shape.resize(2);
  const std::set<Opcode> reshapes = {RESHAPE};
  const Node& last = Behind(graph, output.node, reshapes);
  if ((last.opcode == SOFTMAX || last.opcode == LOG_SOFTMAX) &&
      Shape{Nchw(last.shape).n, Nchw(last.shape).c} == output.shape)
    output.node = last.inputs[0];
  if (graph.nodes[output.node].shape != output.shape) {
    std::string name = graph.nodes[output.node].name + "/flatten";
    while (std::ranges::count(graph.nodes, name, &Node::name) > 0) name += "'";
    graph.nodes.push_back({.name = name,
                           .opcode = RESHAPE,
                           .inputs = {output.node},
                           .shape = output.shape,
                           .family = "flatten"});
    output.node = static_cast<NodeId>(graph.nodes.size()) - 1;
  }
  graph.outputs.resize(1);
  graph.loss = v1::LOSS_CROSS_ENTROPY;
  DropUnneeded(graph);
  return absl::OkStatus();
}

}  // namespace zooparity
