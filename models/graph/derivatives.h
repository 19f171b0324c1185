#ifndef ZOOPARITY_MODELS_GRAPH_DERIVATIVES_H_
#define ZOOPARITY_MODELS_GRAPH_DERIVATIVES_H_

#include <optional>
#include <vector>

#include "core/program/program_writer.h"
#include "models/graph/graph.h"

// What each kind of node computes, forward and backward. No backend differentiates anything.

namespace zooparity {

// What a node's forward operation read and wrote.
struct Forward {
  int operation = 0;
  // In training, a dropout's mask follows.
  std::vector<TensorId> inputs;
  std::vector<TensorId> parameters;
  // The node's output; its statistics follow, if it computes any.
  std::vector<TensorId> outputs;
};

struct Gradients {
  // One for each input; absent where none was wanted.
  std::vector<std::optional<TensorId>> inputs;
  // For the node's first parameters, in order.
  std::vector<TensorId> parameters;
};

Forward WriteForward(ProgramWriter& writer, const Node& node, const std::vector<TensorId>& inputs,
                     v1::Mode mode);

// `wanted` says, for each input, whether anything trainable lies behind it.
Gradients WriteBackward(ProgramWriter& writer, const Node& node, const Forward& forward,
                        TensorId output_gradient, const std::vector<bool>& wanted);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_DERIVATIVES_H_
