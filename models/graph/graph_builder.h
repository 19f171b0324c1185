#ifndef ZOOPARITY_MODELS_GRAPH_GRAPH_BUILDER_H_
#define ZOOPARITY_MODELS_GRAPH_GRAPH_BUILDER_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/program/axis_map.h"
#include "models/graph/graph.h"

namespace zooparity {

// Builds a graph and works out its shapes. The first error is kept for Finish, so that the code of
// a model reads as its diagram does.
class GraphBuilder {
 public:
  // Kaiming-normal weights keep the variance of the activations, or that of the gradients.
  enum class Fan { kIn, kOut };

  struct ConvolutionOptions {
    int64_t channels = 1;
    Slides window;
    bool bias = false;
    Fan fan = Fan::kOut;
    int64_t groups = 1;
  };

  // See the message Lrn.
  struct LrnOptions {
    int64_t size;
    double alpha, beta, bias;
  };

  static constexpr NodeId kImages = 0;

  explicit GraphBuilder(const Shape& images);

  NodeId Input(const std::string& name, const Shape& shape);
  NodeId Constant(const std::string& name, Parameter value);

  // Any operation of one input whose result has that input's shape.
  NodeId Apply(const std::string& name, Opcode opcode, NodeId input, Attributes attributes = {});
  // Windows slide over images of four axes, or volumes of five.
  NodeId Convolution(const std::string& name, NodeId input, const ConvolutionOptions& options);
  // The gradient of that convolution, from a map of the size `output`. Its `channels` are those of
  // this result.
  NodeId TransposedConvolution(const std::string& name, NodeId input,
                               const ConvolutionOptions& options, const Shape& output);
  NodeId Dense(const std::string& name, NodeId input, int64_t features, bool bias = true);
  // Unless `trainable`, gamma stays 1 and beta 0.
  NodeId BatchNorm(const std::string& name, NodeId input, bool trainable = true);
  // The input has the shape that the opcode describes.
  NodeId LayerNorm(const std::string& name, NodeId input, double epsilon);
  NodeId RmsNorm(const std::string& name, NodeId input, double epsilon);
  NodeId GroupNorm(const std::string& name, NodeId input, double epsilon);
  NodeId Embedding(const std::string& name, NodeId indices, int64_t rows, int64_t features);
  // As Attributes.formula. The inputs have one shape.
  NodeId Compute(const std::string& name, const std::string& formula,
                 const std::vector<NodeId>& inputs, const std::string& family);
  NodeId Relu(const std::string& name, NodeId input) { return Apply(name, RELU, input); }
  NodeId Activate(const std::string& name, NodeId input, Activation::Function function,
                  double alpha = 0, double beta = 0);
  // Along the channels.
  NodeId Softmax(const std::string& name, NodeId input, bool logarithm = false);
  NodeId Normalize(const std::string& name, NodeId input, const LrnOptions& options);
  // Adds no node if the share is 0.
  NodeId Dropout(const std::string& name, NodeId input, double share);
  NodeId MaxPool(const std::string& name, NodeId input, const Slides& window);
  // What a window overhangs in ceil mode never counts.
  NodeId AveragePool(const std::string& name, NodeId input, const Slides& window,
                     bool exclude_padding = false);
  NodeId GlobalAveragePool(const std::string& name, NodeId input);
  // With no coefficients, each is 1.
  NodeId Add(const std::string& name, const std::vector<NodeId>& inputs,
             std::vector<double> coefficients = {});
  // The second operand is repeated along its axes of length 1.
  NodeId BroadcastAdd(const std::string& name, NodeId input, NodeId term);
  NodeId Multiply(const std::string& name, NodeId input, NodeId factor);
  // Of two batches of matrices.
  NodeId MatrixProduct(const std::string& name, NodeId a, NodeId b);
  // As one kernel, on the shapes that the opcode describes. The mask gets no gradient.
  NodeId Attention(const std::string& name, NodeId query, NodeId key, NodeId value, double scale,
                   std::optional<NodeId> mask = std::nullopt);

  NodeId Concat(const std::string& name, const std::vector<NodeId>& inputs);
  NodeId Slice(const std::string& name, NodeId input, int64_t first_channel, int64_t channels);
  NodeId Flatten(const std::string& name, NodeId input);
  NodeId Reshape(const std::string& name, NodeId input, const Shape& shape);
  NodeId Transpose(const std::string& name, NodeId input, const std::vector<int>& order);
  // One map for each axis. Of five axes, only the last three may change.
  NodeId Resample(const std::string& name, NodeId input, const std::vector<AxisMap>& maps,
                  const std::string& family);

  const Shape& shape(NodeId node) const { return graph_.nodes[node].shape; }
  int64_t Channels(NodeId node) const { return Nchw(shape(node)).c; }
  // For what only a model's file sets: values of parameters, and conventions.
  Node& node(NodeId node) { return graph_.nodes[node]; }
  int64_t size() const { return std::ssize(graph_.nodes); }
  bool Has(const std::string& name) const { return names_.contains(name); }
  const absl::Status& status() const { return status_; }

  // A classifier: the last node added is the logits.
  absl::StatusOr<Graph> Finish() &&;
  // Any model, with the seeded loss.
  absl::StatusOr<Graph> Finish(std::vector<Graph::Output> outputs) &&;

 private:
  NodeId Broadcast(const std::string& name, Opcode opcode, NodeId input, NodeId operand);
  NodeId Norm(const std::string& name, Opcode opcode, NodeId input, const Shape& affine,
              double epsilon);
  NodeId Pool(const std::string& name, Opcode opcode, NodeId input, const Slides& window);
  Node Windowed(const std::string& name, Opcode opcode, NodeId input, const Slides& window);
  NodeId Append(Node node);
  void Refuse(const std::string& layer, const std::string& problem);

  Graph graph_;
  std::set<std::string> names_;
  absl::Status status_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_GRAPH_BUILDER_H_
