#include "core/program/signature.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/program/formula.h"
#include "core/program/shape.h"

namespace zooparity {
namespace {

using Shapes = std::vector<Shape>;

Shapes ShapesOf(const Program& program, const google::protobuf::RepeatedField<int>& ids) {
  Shapes shapes;
  shapes.reserve(ids.size());
  for (const int id : ids) shapes.push_back(ShapeOf(program.tensors(id)));
  return shapes;
}

// The channels of a grouped convolution cannot be cut freely.
Signature OfWeightedLayer(const Operation& operation) {
  const bool grouped = GroupsOf(operation) > 1;
  const std::string x = grouped ? "n.hw" : "nchw", y = grouped ? "n.pq" : "nkpq";
  const std::string weight = grouped ? "..rs" : "kcrs", bias = grouped ? ".111" : "k111";
  const Opcode opcode = operation.opcode();
  if (opcode == FUSED_CONVOLUTION && operation.attributes().has_addend())
    return {.inputs = {x, weight, y}, .outputs = {y}, .optional_input = bias};
  if (opcode == CONVOLUTION || opcode == FUSED_CONVOLUTION || opcode == DENSE)
    return {.inputs = {x, weight}, .outputs = {y}, .optional_input = bias};
  if (opcode == CONVOLUTION_BACKWARD_DATA || opcode == DENSE_BACKWARD_DATA)
    return {{y, weight}, {x}};
  if (opcode == TRANSPOSED_CONVOLUTION)
    return {.inputs = {y, weight}, .outputs = {x}, .optional_input = ".111"};
  return {.inputs = {x, y}, .outputs = {weight}, .optional_output = bias};
}

Signature OfBatchNorm(Opcode opcode) {
  const std::string x = "nchw", channel = "c111";
  switch (opcode) {
    case FOLD_BATCH_NORM:
      return {.inputs = {"c...", channel, channel, channel, channel},
              .outputs = {"c...", channel},
              .optional_input = channel};
    case BATCH_NORM_RELU_BACKWARD:
      return {.inputs = {x, x, channel, channel, channel, x},
              .outputs = {x, channel, channel},
              .optional_input = channel};
    case BATCH_NORM_RELU_TRAINING:
    case BATCH_NORM_TRAINING:
      return {{x, channel, channel}, {x, channel, channel}};
    case BATCH_NORM_RELU_INFERENCE:
    case BATCH_NORM_INFERENCE:
      return {{x, channel, channel, channel, channel}, {x}};
    default:
      return {{x, x, channel, channel, channel}, {x, channel, channel}};
  }
}

Signature OfTracedOperation(Opcode opcode) {
  const std::string x = "nchw", repeated = "NCHW", any = "....";
  switch (opcode) {
    case FORMULA_SUM:
      return {.inputs = {x}, .outputs = {repeated}, .variadic = true};
    case NORMALIZE:
      return {{x, repeated, repeated}, {x, repeated, repeated}};
    case NORMALIZE_BACKWARD_DATA:
      return {{x, x, repeated, repeated, repeated}, {x}};
    case NORMALIZE_BACKWARD_SCALE:
      return {{x, x, repeated, repeated}, {repeated}};
    case RUNNING_VARIANCE:
      return {{x, repeated, repeated}, {repeated}};
    case ATTENTION:
      return {.inputs = {3, any}, .outputs = {any}, .optional_input = any, .optional_output = any};
    case ATTENTION_BACKWARD:
      return {.inputs = {6, any}, .outputs = {3, any}, .optional_input = any};
    case MATRIX_PRODUCT_ADD:
      return {{"n..1", "n..1", "n..1"}, {"n..1"}};
    default:
      return {};
  }
}

// For an operation that moves elements about: an axis can be cut only where it is left alone.
Signature OfMovement(const Program& program, const Operation& operation) {
  const Attributes& attributes = operation.attributes();
  const auto batch = [&](int id) { return Nchw(ShapeOf(program.tensors(id))).n; };
  std::string word = "....";
  if (operation.opcode() == RESHAPE && batch(operation.inputs(0)) == batch(operation.outputs(0)))
    word[0] = 'n';
  for (int axis = 0; axis < std::ssize(word); ++axis) {
    if ((axis < attributes.permutation_size() && attributes.permutation(axis) == axis) ||
        (axis < attributes.axis_tables_size() && attributes.axis_tables(axis).ends().empty())) {
      word[axis] = "nchw"[axis];
    }
  }
  return {{word}, {word}};
}

bool GroupsFit(const Operation& operation, const Shapes& in, const Shapes& out) {
  const Opcode opcode = operation.opcode();
  const bool to_data = opcode == CONVOLUTION_BACKWARD_DATA || opcode == TRANSPOSED_CONVOLUTION,
             to_weights = opcode == CONVOLUTION_BACKWARD_WEIGHTS;
  const Nchw x(to_data ? out[0] : in[0]), weight(to_weights ? out[0] : in[1]);
  const Nchw y(to_data ? in[0] : to_weights ? in[1] : out[0]);
  const int64_t groups = GroupsOf(operation);
  const bool has_addend = operation.attributes().has_addend();
  if (has_addend && (opcode != FUSED_CONVOLUTION || in[2] != out[0])) return false;
  const bool has_bias = in.size() + out.size() > (has_addend ? 4 : 3);
  return in[0].size() == 4 && in[1].size() == 4 && out[0].size() == 4 && x.c % groups == 0 &&
         y.c % groups == 0 && weight.n == y.c && weight.c == x.c / groups &&
         (!has_bias || (to_weights ? out[1] : in.back())[0] == (to_data ? x.c : y.c));
}

bool IsKnown(const Activation& activation) {
  return activation.function() != Activation::FUNCTION_UNSPECIFIED &&
         Activation::Function_IsValid(activation.function());
}

bool MatricesFit(const Attributes& attributes, Shape a, Shape b, const Shape& y) {
  if (a.size() != 3 || b.size() != 3 || (attributes.transpose_a() && attributes.transpose_b()))
    return false;
  if (attributes.transpose_a()) std::swap(a[1], a[2]);
  if (attributes.transpose_b()) std::swap(b[1], b[2]);
  return a[2] == b[1] && y == Shape{a[0], a[1], b[2]};
}

bool PermutationFits(const Attributes& attributes, const Shape& x, const Shape& y) {
  const std::vector<int> order(attributes.permutation().begin(), attributes.permutation().end());
  std::vector<int> axes(x.size());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order, axes) && Permuted(x, order) == y;
}

bool TablesFit(const Attributes& attributes, const Shape& x, const Shape& y) {
  if (x.size() != y.size() || attributes.axis_tables_size() != std::ssize(x)) return false;
  for (int axis = 0; axis < std::ssize(x); ++axis) {
    const AxisTable& table = attributes.axis_tables(axis);
    if (table.ends().empty()) continue;
    const auto is_inside = [&](int source) { return source >= 0 && source < x[axis]; };
    if (table.ends_size() != y[axis] || table.ends(0) < 0 ||
        !std::ranges::is_sorted(table.ends()) || *table.ends().rbegin() != table.sources_size() ||
        table.weights_size() != table.sources_size() ||
        !std::ranges::all_of(table.sources(), is_inside)) {
      return false;
    }
  }
  return true;
}

// Of samples, heads, positions and features. The gradient has the same operands, in the same order.
bool AttentionFits(const Attributes& attributes, Shapes operands, const Shapes& out) {
  const bool is_backward = out.size() == 3;
  const Shapes mask(operands.begin() + (is_backward ? 6 : 3), operands.end());
  operands.resize(operands.size() - mask.size());
  operands.insert(operands.end(), out.begin(), out.end());
  const Nchw query(operands[0]), value(operands[2]);
  const auto [n, c, rows, depth] = query;
  const Shape q = {n, c, rows, depth}, k = {n, c, value.h, depth}, v = {n, c, value.h, value.w},
              y = {n, c, rows, value.w};
  Shapes expected = {q, k, v, y, {n, c, rows}, y, q, k, v};
  expected.resize(operands.size());
  return attributes.coefficients_size() == 1 && operands == expected &&
         (mask.empty() || BroadcastsTo(mask[0], {n, c, rows, value.h}));
}

}  // namespace

Signature SignatureOf(const Program& program, const Operation& operation) {
  const std::string x = "nchw", repeated = "NCHW", pooled = "ncpq";
  switch (operation.opcode()) {
    case CONVOLUTION:
    case CONVOLUTION_BACKWARD_DATA:
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case DENSE:
    case DENSE_BACKWARD_DATA:
    case DENSE_BACKWARD_WEIGHTS:
    case TRANSPOSED_CONVOLUTION:
    case FUSED_CONVOLUTION:
      return OfWeightedLayer(operation);
    case FOLD_BATCH_NORM:
    case BATCH_NORM_TRAINING:
    case BATCH_NORM_INFERENCE:
    case BATCH_NORM_BACKWARD:
    case BATCH_NORM_RELU_TRAINING:
    case BATCH_NORM_RELU_INFERENCE:
    case BATCH_NORM_RELU_BACKWARD:
      return OfBatchNorm(operation.opcode());
    case CAST:
    case RELU:
    case ACTIVATION:
    case SOFTMAX:
    case LOG_SOFTMAX:
    case LRN:
      return {{x}, {x}};
    case RELU_BACKWARD:
    case SOFTMAX_BACKWARD:
    case LOG_SOFTMAX_BACKWARD:
      return {{x, x}, {x}};
    case ACTIVATION_BACKWARD:
    case LRN_BACKWARD:
      return {{x, x, x}, {x}};
    case MULTIPLY:
    case BROADCAST_ADD:
      return {{x, repeated}, {x}};
    case REDUCE_SUM:
      return {.inputs = {x}, .outputs = {repeated}, .optional_input = x};
    case MAX_POOL:
    case AVERAGE_POOL:
      return {{x}, {pooled}};
    case MAX_POOL_BACKWARD:
    case AVERAGE_POOL_BACKWARD:
      return {{x, pooled, pooled}, {x}};
    case WEIGHTED_SUM:
    case FORMULA:
      return {.inputs = {x}, .outputs = {x}, .variadic = true};
    case CONCAT:
      return {.inputs = {"n.hw"}, .outputs = {"n.hw"}, .variadic = true};
    case SLICE:
      return {{"n.hw"}, {"n.hw"}};
    case MATRIX_PRODUCT:
      return {{"n..1", "n..1"}, {"n..1"}};
    case RESHAPE:
    case TRANSPOSE:
    case RESAMPLE:
    case RESAMPLE_BACKWARD:
      return OfMovement(program, operation);
    case CROSS_ENTROPY:
      return {{"nc11", "n111"}, {"nc11", "1111"}};
    case CROSS_ENTROPY_BACKWARD:
      return {{"nc11", "n111"}, {"nc11"}};
    default:
      return OfTracedOperation(operation.opcode());
  }
}

bool HasConsistentAttributes(const Program& program, const Operation& operation) {
  const Shapes in = ShapesOf(program, operation.inputs()),
               out = ShapesOf(program, operation.outputs());
  const Attributes& attributes = operation.attributes();
  int64_t spare_channels = -Nchw(out[0]).c;
  for (const Shape& input : in) spare_channels += Nchw(input).c;
  const auto [rows, columns] = Slides::Of(operation);
  switch (operation.opcode()) {
    case CONVOLUTION:
    case CONVOLUTION_BACKWARD_DATA:
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case TRANSPOSED_CONVOLUTION:
      return GroupsFit(operation, in, out);
    case FUSED_CONVOLUTION:
      return GroupsFit(operation, in, out) &&
             (!attributes.has_activation() || IsKnown(attributes.activation()));
    case FOLD_BATCH_NORM:
      return in[0] == out[0];
    case FORMULA:
    case FORMULA_SUM:
      return ParseFormula(attributes.formula(), operation.inputs_size()).ok() &&
             BroadcastsTo(out[0], in[0]);
    case NORMALIZE:
      return out[1] == out[2] && BroadcastsTo(out[1], in[0]) && in[1] == in[2] &&
             BroadcastsTo(in[1], in[0]);
    case NORMALIZE_BACKWARD_DATA:
    case NORMALIZE_BACKWARD_SCALE:
      return in.back() == in[in.size() - 2] && BroadcastsTo(in.back(), in[0]) &&
             BroadcastsTo(in[2], in[0]) && BroadcastsTo(out[0], in[0]);
    case RUNNING_VARIANCE:
      return attributes.coefficients_size() == 2 && in[1] == in[2] && in[1] == out[0] &&
             BroadcastsTo(in[1], in[0]);
    case ATTENTION:
    case ATTENTION_BACKWARD:
      return AttentionFits(attributes, in, out);
    case MATRIX_PRODUCT_ADD:
      return attributes.coefficients_size() == 2 && in[2] == out[0] &&
             MatricesFit(attributes, in[0], in[1], out[0]);
    case MAX_POOL:
    case MAX_POOL_BACKWARD:
    case AVERAGE_POOL:
    case AVERAGE_POOL_BACKWARD:
      return rows.IsSound() && columns.IsSound() && !rows.HasEmptyWindow(Nchw(in[0]).h) &&
             !columns.HasEmptyWindow(Nchw(in[0]).w);
    case CAST:
    case WEIGHTED_SUM:
      return attributes.coefficients_size() == operation.inputs_size();
    case CONCAT:
      return spare_channels == 0;
    case SLICE:
      return attributes.first_channel() >= 0 && attributes.first_channel() <= spare_channels;
    case RESHAPE:
      return ElementCount(in[0]) == ElementCount(out[0]);
    case MULTIPLY:
    case BROADCAST_ADD:
      return BroadcastsTo(in[1], in[0]);
    case REDUCE_SUM:
      return BroadcastsTo(out[0], in[0]);
    case ACTIVATION:
    case ACTIVATION_BACKWARD:
      return IsKnown(attributes.activation());
    case LRN:
    case LRN_BACKWARD:
      return IsSound(attributes.lrn());
    case MATRIX_PRODUCT:
      return MatricesFit(attributes, in[0], in[1], out[0]);
    case TRANSPOSE:
      return PermutationFits(attributes, in[0], out[0]);
    case RESAMPLE:
    case RESAMPLE_BACKWARD:
      return TablesFit(attributes, in[0], out[0]);
    default:
      return GroupsOf(operation) == 1 && !attributes.has_addend();
  }
}

}  // namespace zooparity
