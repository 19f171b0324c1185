#include "models/graph/derivatives.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "core/program/axis_map.h"
#include "core/program/operations.h"
#include "models/graph/formula_gradient.h"

namespace zooparity {
namespace {

using Output = ProgramWriter::Output;
using Site = ProgramWriter::Site;

class BackwardWriter {
 public:
  BackwardWriter(ProgramWriter& writer, const Node& node, const Forward& forward, TensorId dy,
                 const std::vector<bool>& wanted)
      : writer_(writer),
        node_(node),
        forward_(forward),
        wanted_(wanted),
        site_{node.name, FamilyName(node), node.attributes, forward.operation, node.fused_layers},
        x_(forward.inputs.front()),
        y_(forward.outputs.front()),
        dy_(dy) {}

  Gradients Write() {
    if (node_.is_dropout()) return Unary(MULTIPLY, {dy_, forward_.inputs[1]});
    switch (node_.opcode) {
      case CONVOLUTION:
        return Linear(CONVOLUTION_BACKWARD_DATA, CONVOLUTION_BACKWARD_WEIGHTS);
      case DENSE:
        return Linear(DENSE_BACKWARD_DATA, DENSE_BACKWARD_WEIGHTS);
      case BATCH_NORM_TRAINING:
        return Normalization(BATCH_NORM_BACKWARD);
      case LAYER_NORM:
        return Normalization(LAYER_NORM_BACKWARD);
      case GROUP_NORM:
        return Normalization(GROUP_NORM_BACKWARD);
      case RMS_NORM:
        return Normalization(RMS_NORM_BACKWARD);
      case ATTENTION:
        return Attention();
      case TRANSPOSED_CONVOLUTION:
        return TransposedConvolution();
      case EMBEDDING:
        return OfEmbedding();
      case FORMULA:
        return OfFormula();
      case RESHAPE:
        return Unary(RESHAPE, {dy_});
      case RELU:
        return ByRoles(RELU_BACKWARD);
      case ACTIVATION:
        return ByRoles(ACTIVATION_BACKWARD);
      case MAX_POOL:
        return ByRoles(MAX_POOL_BACKWARD);
      case AVERAGE_POOL:
        return ByRoles(AVERAGE_POOL_BACKWARD);
      case SOFTMAX:
        return ByRoles(SOFTMAX_BACKWARD);
      case LOG_SOFTMAX:
        return ByRoles(LOG_SOFTMAX_BACKWARD);
      case LRN:
        return ByRoles(LRN_BACKWARD);
      case WEIGHTED_SUM:
        return ForEachWanted(&BackwardWriter::OfSum);
      case BROADCAST_ADD:
        return ForEachWanted(&BackwardWriter::OfBroadcastSum);
      case MULTIPLY:
        return ForEachWanted(&BackwardWriter::OfProduct);
      case MATRIX_PRODUCT:
        return ForEachWanted(&BackwardWriter::OfMatrixProduct);
      case CONCAT:
        return ForEachWanted(&BackwardWriter::OfConcat);
      case SLICE:
        return ForEachWanted(&BackwardWriter::OfSlice);
      case TRANSPOSE:
        return ForEachWanted(&BackwardWriter::OfTranspose);
      case RESAMPLE:
        return ForEachWanted(&BackwardWriter::OfResample);
      default:
        throw std::logic_error("no derivative for " + Opcode_Name(node_.opcode));
    }
  }

 private:
  Output InputGradient(size_t input = 0) const {
    const TensorId x = forward_.inputs[input];
    const bool is_parameter = writer_.program().tensors(x).origin() == ORIGIN_STATE;
    return {is_parameter ? v1::PHASE_BACKWARD_WEIGHTS : v1::PHASE_BACKWARD_DATA,
            node_.inputs.size() == 1 ? "input_gradient" : absl::StrCat("input", input, "_gradient"),
            writer_.shape(x)};
  }

  static Output GradientOf(const Parameter& parameter) {
    return {v1::PHASE_BACKWARD_WEIGHTS, parameter.name + "_gradient", parameter.shape};
  }

  Gradients Unary(Opcode opcode, const std::vector<TensorId>& inputs) {
    if (!wanted_[0]) return {.inputs = {std::nullopt}};
    return {.inputs = {writer_.Write(site_, opcode, inputs, {InputGradient()}).front()}};
  }

  // For a backward operation that reads nothing but x, y and dy, as its row says.
  Gradients ByRoles(Opcode backward) {
    const std::map<Role, TensorId> tensors = {{Role::kX, x_}, {Role::kY, y_}, {Role::kDy, dy_}};
    std::vector<TensorId> inputs;
    for (const OperandInfo& input : FindOperation(backward)->inputs)
      inputs.push_back(tensors.at(input.role));
    return Unary(backward, inputs);
  }

  // The weight is the node's second input if the model computes it, and otherwise its own.
  Gradients Linear(Opcode backward_data, Opcode backward_weights) {
    const bool is_computed = forward_.inputs.size() > 1;
    Gradients gradients =
        Unary(backward_data, {dy_, is_computed ? forward_.inputs[1] : forward_.parameters[0]});
    std::vector<Output> outputs;
    if (is_computed) outputs.push_back(GradientOf({"weight", writer_.shape(forward_.inputs[1])}));
    for (const Parameter& parameter : node_.parameters) outputs.push_back(GradientOf(parameter));
    gradients.parameters = writer_.Write(site_, backward_weights, {x_, dy_}, outputs);
    if (is_computed) {
      gradients.inputs.push_back(wanted_[1] ? std::optional(gradients.parameters[0])
                                            : std::nullopt);
      gradients.parameters.erase(gradients.parameters.begin());
    }
    return gradients;
  }

  // The same goes for the table.
  Gradients OfEmbedding() {
    const auto write = [&](const Output& gradient) {
      return writer_.Write(site_, EMBEDDING_BACKWARD, {x_, dy_}, {gradient});
    };
    if (forward_.inputs.size() == 1)
      return {.inputs = {std::nullopt}, .parameters = write(GradientOf(node_.parameters[0]))};
    return {.inputs = {std::nullopt,
                       wanted_[1] ? std::optional(write(InputGradient(1))[0]) : std::nullopt}};
  }

  // Libraries compute all the gradients of these two in one call, wanted or not.
  Gradients Normalization(Opcode backward) {
    std::vector<TensorId> operands = {x_, dy_, forward_.parameters[0]};
    operands.insert(operands.end(), forward_.outputs.begin() + 1, forward_.outputs.end());
    std::vector<Output> outputs = {InputGradient(), GradientOf(node_.parameters[0])};
    if (node_.parameters.size() > 1) outputs.push_back(GradientOf(node_.parameters[1]));
    const std::vector<TensorId> results = writer_.Write(site_, backward, operands, outputs);
    return {.inputs = {wanted_[0] ? std::optional(results[0]) : std::nullopt},
            .parameters = {results.begin() + 1, results.end()}};
  }

  Gradients Attention() {
    std::vector<TensorId> operands = forward_.inputs;
    operands.insert(operands.begin() + 3, {y_, forward_.outputs[1], dy_});
    std::vector<Output> outputs;
    for (const char* name : {"query_gradient", "key_gradient", "value_gradient"})
      outputs.push_back({v1::PHASE_BACKWARD_DATA, name, writer_.shape(operands[outputs.size()])});
    const std::vector<TensorId> results =
        writer_.Write(site_, ATTENTION_BACKWARD, operands, outputs);
    Gradients gradients;
    gradients.inputs.resize(wanted_.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (wanted_[i]) gradients.inputs[i] = results[i];
    }
    return gradients;
  }

  // The two images swap their roles in the convolution whose gradient it is.
  Gradients TransposedConvolution() {
    Gradients gradients = Unary(CONVOLUTION, {dy_, forward_.parameters[0]});
    gradients.parameters = writer_.Write(site_, CONVOLUTION_BACKWARD_WEIGHTS, {dy_, x_},
                                         {GradientOf(node_.parameters[0])});
    if (node_.parameters.size() == 1) return gradients;
    const Site plain{site_.layer, site_.family};
    Shape by_channel(node_.shape.size(), 1);
    by_channel[1] = node_.shape[1];
    const std::vector<TensorId> sums = writer_.Write(
        plain, REDUCE_SUM, {dy_}, {{v1::PHASE_BACKWARD_WEIGHTS, "channel_sums", by_channel}});
    gradients.parameters.push_back(
        writer_.Write(plain, RESHAPE, sums, {GradientOf(node_.parameters[1])}).front());
    return gradients;
  }

  Gradients OfFormula() {
    const int inputs = static_cast<int>(wanted_.size());
    std::vector<TensorId> operands = forward_.inputs;
    operands.push_back(dy_);
    Gradients gradients;
    gradients.inputs.resize(inputs);
    for (int i = 0; i < inputs; ++i) {
      const auto formula = GradientOfFormula(node_.attributes.formula(), inputs, i);
      if (!wanted_[i] || !formula) continue;
      Attributes attributes;
      attributes.set_formula(*formula);
      gradients.inputs[i] = WriteGradient(i, FORMULA, operands, attributes);
    }
    return gradients;
  }

  Gradients ForEachWanted(TensorId (BackwardWriter::*gradient_of)(size_t input)) {
    Gradients gradients;
    gradients.inputs.resize(wanted_.size());
    for (size_t i = 0; i < wanted_.size(); ++i) {
      if (wanted_[i]) gradients.inputs[i] = (this->*gradient_of)(i);
    }
    return gradients;
  }

  TensorId WriteGradient(size_t input, Opcode opcode, const std::vector<TensorId>& operands,
                         const Attributes& attributes = {}) {
    Site site = site_;
    site.attributes = attributes;
    return writer_.Write(site, opcode, operands, {InputGradient(input)}).front();
  }

  bool IsRepeated(size_t input) const {
    return writer_.shape(forward_.inputs[input]) != node_.shape;
  }

  // Where the gradient passes through unchanged, there is nothing to compute.
  TensorId OfSum(size_t input) {
    Attributes scale;
    scale.add_coefficients(node_.attributes.coefficients(static_cast<int>(input)));
    return scale.coefficients(0) == 1 ? dy_ : WriteGradient(input, WEIGHTED_SUM, {dy_}, scale);
  }

  TensorId OfBroadcastSum(size_t input) {
    return IsRepeated(input) ? WriteGradient(input, REDUCE_SUM, {dy_}) : dy_;
  }

  TensorId OfProduct(size_t input) {
    return WriteGradient(input, IsRepeated(input) ? REDUCE_SUM : MULTIPLY,
                         {dy_, forward_.inputs[1 - input]});
  }

  TensorId OfMatrixProduct(size_t input) {
    Attributes transposed;
    transposed.set_transpose_b(input == 0);
    transposed.set_transpose_a(input == 1);
    std::vector<TensorId> operands = forward_.inputs;
    operands[input] = dy_;

    return WriteGradient(input, MATRIX_PRODUCT, operands, transposed);
  }

  TensorId OfConcat(size_t input) {
    Attributes slice;
    for (size_t i = 0; i < input; ++i)
      slice.set_first_channel(slice.first_channel() + writer_.shape(forward_.inputs[i])[1]);
    return WriteGradient(input, SLICE, {dy_}, slice);
  }

  TensorId OfSlice(size_t input) {
    const int64_t before = node_.attributes.first_channel(), kept = node_.shape[1];
    const int64_t after = writer_.shape(x_)[1] - before - kept;
    Attributes padding;
    for (size_t axis = 0; axis < node_.shape.size(); ++axis) padding.add_axis_tables();
    *padding.mutable_axis_tables(1) = ToTable(Picking(Padding(kept, before, after, Border::kZero)));
    return WriteGradient(input, RESAMPLE_BACKWARD, {dy_}, padding);
  }

  TensorId OfTranspose(size_t input) {
    Attributes inverse = node_.attributes;
    for (int axis = 0; axis < inverse.permutation_size(); ++axis)
      inverse.set_permutation(node_.attributes.permutation(axis), axis);
    return WriteGradient(input, TRANSPOSE, {dy_}, inverse);
  }

  TensorId OfResample(size_t input) {
    Attributes transposed;
    for (const int64_t length : writer_.shape(x_)) {
      const AxisMap map = ToMap(node_.attributes.axis_tables(transposed.axis_tables_size()));
      *transposed.add_axis_tables() = map.empty() ? AxisTable() : ToTable(Transposed(map, length));
    }
    return WriteGradient(input, RESAMPLE_BACKWARD, {dy_}, transposed);
  }

  ProgramWriter& writer_;
  const Node& node_;
  const Forward& forward_;
  const std::vector<bool>& wanted_;
  const Site site_;
  const TensorId x_;
  const TensorId y_;
  const TensorId dy_;
};

}  // namespace

Forward WriteForward(ProgramWriter& writer, const Node& node, const std::vector<TensorId>& inputs,
                     v1::Mode mode) {
  Forward forward{.operation = writer.program().operations_size(), .inputs = inputs};
  if (node.is_dropout()) {
    if (mode != v1::MODE_TRAINING) return {.outputs = inputs};
    forward.inputs.push_back(writer.Given(MaskKey(node.name), node.shape, ORIGIN_BATCH));
  }
  for (const Parameter& parameter : node.parameters) {
    forward.parameters.push_back(writer.Given({node.name, v1::PHASE_UNSPECIFIED, parameter.name},
                                              parameter.shape, ORIGIN_STATE));
  }

  if (node.is_parameter()) return {.parameters = forward.parameters, .outputs = forward.parameters};

  const Opcode opcode = node.opcode == BATCH_NORM_TRAINING && mode != v1::MODE_TRAINING
                            ? BATCH_NORM_INFERENCE
                            : node.opcode;
  const Site site{node.name, FamilyName(node), node.attributes, std::nullopt, node.fused_layers};
  std::vector<TensorId> operands = forward.inputs;
  operands.insert(operands.end(), forward.parameters.begin(), forward.parameters.end());
  std::vector<Output> outputs = {{v1::PHASE_FORWARD, "output", node.shape}};
  if (opcode == BATCH_NORM_TRAINING) {
    operands = {inputs[0], forward.parameters[0], forward.parameters[1]};
    outputs.push_back({v1::PHASE_FORWARD, "mean", {node.shape[1]}});
    outputs.push_back({v1::PHASE_FORWARD, "variance", {node.shape[1]}});
  }
  if (opcode == LAYER_NORM || opcode == GROUP_NORM) {
    Shape statistics = node.shape;
    std::fill(statistics.begin() + (opcode == LAYER_NORM ? 1 : 2), statistics.end(), 1);
    outputs.push_back({v1::PHASE_FORWARD, "mean", statistics});
    outputs.push_back({v1::PHASE_FORWARD, "variance", statistics});
  }
  if (opcode == RMS_NORM) outputs.push_back({v1::PHASE_FORWARD, "mean_square", {node.shape[0], 1}});
  if (opcode == ATTENTION && mode == v1::MODE_TRAINING)
    outputs.push_back({v1::PHASE_FORWARD, "log_sum", {node.shape.begin(), node.shape.end() - 1}});
  forward.outputs = writer.Write(site, opcode, operands, outputs);
  return forward;
}

Gradients WriteBackward(ProgramWriter& writer, const Node& node, const Forward& forward,
                        TensorId output_gradient, const std::vector<bool>& wanted) {
  if (node.is_parameter()) return {.parameters = {output_gradient}};
  return BackwardWriter(writer, node, forward, output_gradient, wanted).Write();
}

}  // namespace zooparity
