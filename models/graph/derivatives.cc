#include "models/graph/derivatives.h"

#include "absl/strings/str_cat.h"
#include "core/program/axis_map.h"

namespace zooparity {
namespace {

using Output = ProgramWriter::Output;
using Site = ProgramWriter::Site;

Opcode ForwardOpcode(NodeKind kind, v1::Mode mode) {
  switch (kind) {
    case NodeKind::kConvolution:
      return CONVOLUTION;
    case NodeKind::kDense:
      return DENSE;
    case NodeKind::kBatchNorm:
      return mode == v1::MODE_TRAINING ? BATCH_NORM_TRAINING : BATCH_NORM_INFERENCE;
    case NodeKind::kRelu:
      return RELU;
    case NodeKind::kDropout:
    case NodeKind::kMultiply:
      return MULTIPLY;
    case NodeKind::kMaxPool:
      return MAX_POOL;
    case NodeKind::kAveragePool:
      return AVERAGE_POOL;
    case NodeKind::kAdd:
      return WEIGHTED_SUM;
    case NodeKind::kConcat:
      return CONCAT;
    case NodeKind::kSlice:
      return SLICE;
    case NodeKind::kFlatten:
    case NodeKind::kReshape:
      return RESHAPE;
    case NodeKind::kTranspose:
      return TRANSPOSE;
    case NodeKind::kActivation:
      return ACTIVATION;
    case NodeKind::kBroadcastAdd:
      return BROADCAST_ADD;
    case NodeKind::kMatrixProduct:
      return MATRIX_PRODUCT;
    case NodeKind::kSoftmax:
      return SOFTMAX;
    case NodeKind::kLogSoftmax:
      return LOG_SOFTMAX;
    case NodeKind::kLrn:
      return LRN;
    case NodeKind::kResample:
      return RESAMPLE;
    case NodeKind::kInput:
    case NodeKind::kParameter:
      break;
  }
  return OPCODE_UNSPECIFIED;
}

class BackwardWriter {
 public:
  BackwardWriter(ProgramWriter& writer, const Node& node, const Forward& forward, TensorId dy,
                 const std::vector<bool>& wanted)
      : writer_(writer),
        node_(node),
        forward_(forward),
        wanted_(wanted),
        site_{node.name, FamilyName(node), node.attributes, forward.operation},
        x_(forward.inputs.front()),
        y_(forward.outputs.front()),
        dy_(dy) {}

  Gradients Write() {
    switch (node_.kind) {
      case NodeKind::kConvolution:
        return Linear(CONVOLUTION_BACKWARD_DATA, CONVOLUTION_BACKWARD_WEIGHTS);
      case NodeKind::kDense:
        return Linear(DENSE_BACKWARD_DATA, DENSE_BACKWARD_WEIGHTS);
      case NodeKind::kBatchNorm:
        return BatchNorm();
      case NodeKind::kRelu:
        return Unary(RELU_BACKWARD, {y_, dy_});
      case NodeKind::kDropout:
        return Unary(MULTIPLY, {dy_, forward_.inputs[1]});
      case NodeKind::kMaxPool:
        return Unary(MAX_POOL_BACKWARD, {x_, y_, dy_});
      case NodeKind::kAveragePool:
        return Unary(AVERAGE_POOL_BACKWARD, {x_, y_, dy_});
      case NodeKind::kFlatten:
      case NodeKind::kReshape:
        return Unary(RESHAPE, {dy_});
      case NodeKind::kActivation:
        return Unary(ACTIVATION_BACKWARD, {x_, y_, dy_});
      case NodeKind::kSoftmax:
        return Unary(SOFTMAX_BACKWARD, {y_, dy_});
      case NodeKind::kLogSoftmax:
        return Unary(LOG_SOFTMAX_BACKWARD, {y_, dy_});
      case NodeKind::kLrn:
        return Unary(LRN_BACKWARD, {x_, y_, dy_});
      case NodeKind::kAdd:
        return ForEachWanted(&BackwardWriter::OfSum);
      case NodeKind::kBroadcastAdd:
        return ForEachWanted(&BackwardWriter::OfBroadcastSum);
      case NodeKind::kMultiply:
        return ForEachWanted(&BackwardWriter::OfProduct);
      case NodeKind::kMatrixProduct:
        return ForEachWanted(&BackwardWriter::OfMatrixProduct);
      case NodeKind::kConcat:
        return ForEachWanted(&BackwardWriter::OfConcat);
      case NodeKind::kSlice:
        return ForEachWanted(&BackwardWriter::OfSlice);
      case NodeKind::kTranspose:
        return ForEachWanted(&BackwardWriter::OfTranspose);
      case NodeKind::kResample:
        return ForEachWanted(&BackwardWriter::OfResample);
      case NodeKind::kInput:
      case NodeKind::kParameter:
        break;
    }
    return {};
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

  Gradients Linear(Opcode backward_data, Opcode backward_weights) {
    Gradients gradients = Unary(backward_data, {dy_, forward_.parameters[0]});
    std::vector<Output> outputs;
    outputs.reserve(node_.parameters.size());
    for (const Parameter& parameter : node_.parameters) outputs.push_back(GradientOf(parameter));
    gradients.parameters = writer_.Write(site_, backward_weights, {x_, dy_}, outputs);
    return gradients;
  }

  // Libraries compute all three gradients in one call, wanted or not.
  Gradients BatchNorm() {
    const std::vector<TensorId> outputs = writer_.Write(
        site_, BATCH_NORM_BACKWARD,
        {x_, dy_, forward_.parameters[0], forward_.outputs[1], forward_.outputs[2]},
        {InputGradient(), GradientOf(node_.parameters[0]), GradientOf(node_.parameters[1])});
    return {.inputs = {wanted_[0] ? std::optional(outputs[0]) : std::nullopt},
            .parameters = {outputs[1], outputs[2]}};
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
  if (node.kind == NodeKind::kDropout) {
    if (mode != v1::MODE_TRAINING) return {.outputs = inputs};
    forward.inputs.push_back(writer.Given(MaskKey(node.name), node.shape, ORIGIN_BATCH));
  }
  for (const Parameter& parameter : node.parameters) {
    forward.parameters.push_back(writer.Given({node.name, v1::PHASE_UNSPECIFIED, parameter.name},
                                              parameter.shape, ORIGIN_STATE));
  }

  if (node.kind == NodeKind::kParameter)
    return {.parameters = forward.parameters, .outputs = forward.parameters};

  const Opcode opcode = ForwardOpcode(node.kind, mode);
  const Site site{node.name, FamilyName(node), node.attributes};
  std::vector<TensorId> operands = forward.inputs;
  operands.insert(operands.end(), forward.parameters.begin(), forward.parameters.end());
  std::vector<Output> outputs = {{v1::PHASE_FORWARD, "output", node.shape}};
  if (opcode == BATCH_NORM_TRAINING) {
    operands = {inputs[0], forward.parameters[0], forward.parameters[1]};
    outputs.push_back({v1::PHASE_FORWARD, "mean", {node.shape[1]}});
    outputs.push_back({v1::PHASE_FORWARD, "variance", {node.shape[1]}});
  }
  forward.outputs = writer.Write(site, opcode, operands, outputs);
  return forward;
}

Gradients WriteBackward(ProgramWriter& writer, const Node& node, const Forward& forward,
                        TensorId output_gradient, const std::vector<bool>& wanted) {
  if (node.kind == NodeKind::kParameter) return {.parameters = {output_gradient}};
  return BackwardWriter(writer, node, forward, output_gradient, wanted).Write();
}

}  // namespace zooparity
