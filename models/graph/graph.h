#ifndef ZOOPARITY_MODELS_GRAPH_GRAPH_H_
#define ZOOPARITY_MODELS_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/program/program.h"
#include "core/program/shape.h"

namespace zooparity {

// From a file, in row-major order.
using SharedValues = std::shared_ptr<const std::vector<float>>;

// How a parameter gets its first value from the seed.
struct Initializer {
  enum class Kind { kConstant, kUniform, kNormal };

  Kind kind = Kind::kConstant;
  // The constant, the limit of a uniform distribution round 0, or a normal one's deviation.
  double value = 0;
};

struct Parameter {
  std::string name;
  Shape shape;
  Initializer initializer;
  bool trainable = true;
  // If set, they take the place of the initializer.
  SharedValues values;
  // Factors on the step's learning rate and weight decay.
  double rate_factor = 1;
  double decay_factor = 1;
  // Parameters with the same name here are copies of one weight. They start equal, and each is
  // updated with the sum of their gradients, so they stay equal.
  std::string tie;
  // If not 0, this copy is the transpose of that weight, taken as a matrix of so many rows.
  int64_t transposed_rows = 0;
};

// An index into Graph::nodes.
using NodeId = int;

// A layer. It has one output and owns its parameters:
//   either convolution, dense   weight, [bias]
//   batch norm                  gamma, beta, running_mean, running_variance
//   layer and group norm        gamma, beta
//   RMS norm                    gamma
//   embedding                   weight
//   parameter                   value
struct Node {
  bool is_input() const { return opcode == OPCODE_UNSPECIFIED && parameters.empty(); }
  // A parameter or a constant, as an operand of its own.
  bool is_parameter() const { return opcode == OPCODE_UNSPECIFIED && !parameters.empty(); }
  // It multiplies its input by a mask that each step is given.
  bool is_dropout() const { return dropped > 0; }

  std::string name;
  // Of its forward pass in training. Inputs and parameters compute nothing, and have none.
  Opcode opcode = OPCODE_UNSPECIFIED;
  std::vector<NodeId> inputs;
  Shape shape;
  Attributes attributes;
  std::vector<Parameter> parameters;
  // For dropout: the share of elements that it zeroes.
  double dropped = 0;
  // For batch norm, with PyTorch's conventions: the weight of the newest batch in the running
  // statistics, and whether the running variance is the unbiased one.
  double momentum = 0.1;
  bool unbiased = true;
  // Where the opcode does not say what the node is for: "pad", "resize".
  std::string family;
  // As in Operation.
  std::vector<std::string> fused_layers;
  // For an input: its values in every step, if a file gave them.
  SharedValues given;
  // For an input of whole numbers. Indices are seeded from 0 up to `rows`, the fewest of any table
  // that they pick from. Any other such input is taken for a mask of padded sequences.
  bool is_integral = false;
  int64_t rows = 0;
};

// The `op` of a report: "convolution", "batch_norm".
std::string FamilyName(const Node& node);

// A model at one size of its inputs. Nodes come after their inputs, and the first is the images, or
// whatever else the model's first input is.
struct Graph {
  struct Output {
    std::string name;
    NodeId node;
    // As in ModelOutput.
    Shape shape;
  };

  // Of a graph whose loss is the cross-entropy.
  int64_t classes() const { return nodes[outputs[0].node].shape[1]; }
  // 0 if the loss takes no labels.
  int64_t labelled_classes() const { return loss == v1::LOSS_CROSS_ENTROPY ? classes() : 0; }

  std::vector<Node> nodes;
  // For the cross-entropy, one matrix of logits.
  std::vector<Output> outputs;
  v1::Loss loss = v1::LOSS_CROSS_ENTROPY;
};

// Drops the nodes that no output needs, but for the first.
void DropUnneeded(Graph& graph);

// The tensor that an input node is given.
TensorKey InputKey(const Graph& graph, NodeId input);

int64_t CountTrainableParameters(const Graph& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_GRAPH_H_
