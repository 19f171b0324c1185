#include "models/graph/compile.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/program/program_writer.h"
#include "models/graph/derivatives.h"
#include "models/graph/optimizer.h"
#include "models/graph/tied_gradients.h"

namespace zooparity {
namespace {

using Site = ProgramWriter::Site;
using Term = ProgramWriter::Term;

int64_t ValuesPerChannel(const Node& node) { return ElementCount(node.shape) / node.shape[1]; }

absl::Status CheckBatchStatistics(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.opcode != BATCH_NORM_TRAINING || ValuesPerChannel(node) > 1) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "the image is too small for training at batch 1: layer ", node.name,
        " would take the variance of a single value; use a larger image or batch, or inference"));
  }
  return absl::OkStatus();
}

class StepCompiler {
 public:
  StepCompiler(const Graph& graph, const StepOptions& options, DataType type)
      : graph_(graph),
        nodes_(graph.nodes),
        options_(options),
        writer_(type),
        forward_(nodes_.size()),
        parameter_gradients_(nodes_.size()) {}

  Program Compile() && {
    WriteForwardPass();
    const std::vector<TensorId> gradients =
        graph_.loss == v1::LOSS_SEEDED ? WriteSeededLoss() : WriteCrossEntropy();
    if (options_.mode == v1::MODE_TRAINING) {
      WriteBackwardPass(gradients);
      SumTiedGradients(writer_, graph_, parameter_gradients_);
      WriteUpdates();
    }
    return std::move(writer_.program());
  }

 private:
  void WriteForwardPass() {
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      const Node& node = nodes_[id];
      std::vector<TensorId> inputs;
      inputs.reserve(node.inputs.size());
      for (const NodeId input : node.inputs) inputs.push_back(forward_[input].outputs[0]);
      forward_[id] =
          node.is_input()
              ? Forward{.outputs = {writer_.Given(InputKey(graph_, id), node.shape, ORIGIN_BATCH)}}
              : WriteForward(writer_, node, inputs, options_.mode);
    }
    for (const Graph::Output& output : graph_.outputs) {
      ModelOutput& named = *writer_.program().add_outputs();
      named.set_name(output.name);
      named.set_tensor(forward_[output.node].outputs[0]);
      named.mutable_shape()->Assign(output.shape.begin(), output.shape.end());
    }
    writer_.program().set_logits(writer_.program().outputs(0).tensor());
  }

  // In training, these two return the gradient of each of the model's outputs.
  std::vector<TensorId> WriteCrossEntropy() {
    const TensorId logits = writer_.program().logits();
    const Shape shape = writer_.shape(logits);
    const TensorId labels = writer_.GivenLabels(shape[0]);
    Site loss{kLossLayer, "cross_entropy"};
    const int loss_operation = writer_.program().operations_size();
    const std::vector<TensorId> results = writer_.Write(
        loss, CROSS_ENTROPY, {logits, labels},
        {{v1::PHASE_FORWARD, "log_probabilities", shape}, {v1::PHASE_FORWARD, "output", {1}}});
    writer_.program().set_loss(results[1]);
    if (options_.mode != v1::MODE_TRAINING) return {};
    loss.forward = loss_operation;
    return writer_.Write(loss, CROSS_ENTROPY_BACKWARD, {results[0], labels},
                         {{v1::PHASE_BACKWARD_DATA, "input_gradient", shape}});
  }

  std::vector<TensorId> WriteSeededLoss() {
    const Site loss{kLossLayer, "seeded_loss"};
    std::vector<TensorId> gradients;
    std::vector<Term> parts;
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) {
      const TensorId output = writer_.program().outputs(i).tensor();
      const Shape shape = writer_.shape(output);
      gradients.push_back(writer_.Given(OutputGradientKey(i), shape, ORIGIN_BATCH));
      const TensorId sum =
          writer_.Write(loss, REDUCE_SUM, {output, gradients.back()},
                        {{v1::PHASE_FORWARD, absl::StrCat("sum", i), Shape(shape.size(), 1)}})[0];
      parts.push_back({1, writer_.Write(loss, RESHAPE, {sum},
                                        {{v1::PHASE_FORWARD, absl::StrCat("part", i), {1}}})[0]});
    }
    writer_.program().set_loss(writer_.WeightedSum(loss, v1::PHASE_FORWARD, "output", parts));
    return gradients;
  }

  // For each node, whether its output depends on a trainable parameter. In a graph that has none,
  // the inputs stand in for them, or its backward operations would go untested.
  std::vector<bool> FindLearners() const {
    const bool inputs_learn = CountTrainableParameters(graph_) == 0;
    std::vector<bool> learns;
    learns.reserve(nodes_.size());
    for (const Node& node : nodes_) {
      learns.push_back(
          (inputs_learn && node.is_input()) ||
          std::ranges::any_of(node.parameters, &Parameter::trainable) ||
          std::ranges::any_of(node.inputs, [&](NodeId id) -> bool { return learns[id]; }));
    }
    return learns;
  }

  void WriteBackwardPass(const std::vector<TensorId>& output_gradients) {
    const std::vector<bool> learns = FindLearners();
    // What each consumer of a node's output sends back to it.
    std::vector<std::vector<Term>> received(nodes_.size());
    for (size_t i = 0; i < output_gradients.size(); ++i)
      received[graph_.outputs[i].node].push_back({1, output_gradients[i]});
    for (size_t id = nodes_.size(); id-- > 0;) {
      const Node& node = nodes_[id];
      if (received[id].empty() || node.is_input()) continue;
      const TensorId output_gradient =
          received[id].size() == 1
              ? received[id][0].tensor
              : writer_.WeightedSum({node.name, "gradient_sum"}, v1::PHASE_BACKWARD_DATA,
                                    "output_gradient", received[id]);
      std::vector<bool> wanted;
      wanted.reserve(node.inputs.size());
      for (const NodeId input : node.inputs) wanted.push_back(learns[input]);

      const Gradients gradients =
          WriteBackward(writer_, node, forward_[id], output_gradient, wanted);
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (gradients.inputs[i]) received[node.inputs[i]].push_back({1, *gradients.inputs[i]});
      }
      parameter_gradients_[id] = gradients.parameters;
    }
  }

  void WriteUpdates() {
    OptimizerWriter optimizer(writer_, options_);
    for (size_t id = 1; id < nodes_.size(); ++id) {
      const Node& node = nodes_[id];
      for (size_t i = 0; i < parameter_gradients_[id].size(); ++i) {
        if (!node.parameters[i].trainable) continue;
        optimizer.Update(node.name, node.parameters[i], forward_[id].parameters[i],
                         parameter_gradients_[id][i]);
      }
      if (node.opcode == BATCH_NORM_TRAINING) WriteRunningStatistics(node, forward_[id]);
    }
  }

  void WriteRunningStatistics(const Node& node, const Forward& forward) {
    const Site site{node.name, "running_statistics"};
    const auto count = static_cast<double>(ValuesPerChannel(node));
    const double kept = 1 - node.momentum;
    const double unbias = node.unbiased ? count / (count - 1) : 1;
    writer_.Update(site, {{kept, forward.parameters[2]}, {node.momentum, forward.outputs[1]}});
    writer_.Update(site,
                   {{kept, forward.parameters[3]}, {node.momentum * unbias, forward.outputs[2]}});
  }

  const Graph& graph_;
  const std::vector<Node>& nodes_;
  const StepOptions options_;
  ProgramWriter writer_;
  std::vector<Forward> forward_;
  std::vector<std::vector<TensorId>> parameter_gradients_;
};

}  // namespace

absl::StatusOr<Program> CompileStep(const Graph& graph, const StepOptions& options, DataType type) {
  if (options.mode == v1::MODE_TRAINING) RETURN_IF_ERROR(CheckBatchStatistics(graph));
  return StepCompiler(graph, options, type).Compile();
}

}  // namespace zooparity
