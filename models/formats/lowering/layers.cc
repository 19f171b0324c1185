#include <cmath>
#include <numeric>
#include <set>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/importer.h"
#include "models/formats/lowering/lowering.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

absl::StatusOr<Slides> SlidesFor(const Value& x, const std::vector<Slide>& window) {
  if (window.empty() || window.size() > 3)
    return Refusal("a window of ", window.size(), " axes is not supported");
  if (std::ssize(window) != x.rank() - 2)
    return Refusal("a window of ", window.size(), " axes does not fit an input of ",
                   Describe(x.shape));
  return window.size() == 1 ? Slides{window[0]} : Slides::Of(window);
}

Shape FirstAxes(Shape shape, int count) {
  shape.resize(count, 1);
  return shape;
}

std::vector<Value> WithBias(const Value& weight, const std::optional<Value>& bias) {
  return bias ? std::vector{weight, *bias} : std::vector{weight};
}

}  // namespace

absl::StatusOr<NodeId> Lowering::ImagesOf(const Value& x, bool keeps_depth) {
  if (x.rank() < 2) return Refusal("needs a batch and channels, but gets ", Describe(x.shape));
  return NodeOf(x, keeps_depth && x.rank() == 5 ? x.shape : FirstAxes(NodeShape(x.shape), 4));
}

Lowering::Result Lowering::Convolve(const Value& x, const Value& weight,
                                    const std::optional<Value>& bias,
                                    const std::vector<Slide>& window, int64_t groups) {
  ASSIGN_OR_RETURN(const Slides slides, SlidesFor(x, window));
  if (weight.rank() != x.rank() || groups < 1 || x.shape[1] / groups != weight.shape[1]) {
    return Refusal("a weight of ", Describe(weight.shape), " does not fit an input of ",
                   Describe(x.shape), groups == 1 ? "" : absl::StrCat(" in ", groups, " groups"));
  }
  ASSIGN_OR_RETURN(const NodeId images, ImagesOf(x, /*keeps_depth=*/true));
  std::optional<NodeId> computed;
  if (weight.node) {
    ASSIGN_OR_RETURN(computed, NodeOf(weight, FirstAxes(weight.shape, std::max(weight.rank(), 4))));
  }
  const NodeId node = graph_->Convolution(Name(), images,
                                          {.channels = weight.shape[0],
                                           .window = slides,
                                           .bias = bias.has_value(),
                                           .fan = GraphBuilder::Fan::kIn,
                                           .groups = groups});
  std::vector<Value> stored = WithBias(weight, bias);
  if (Node& made = graph_->node(node); computed && graph_->status().ok()) {
    made.inputs.push_back(*computed);
    made.parameters.erase(made.parameters.begin());
    stored.erase(stored.begin());
  }
  RETURN_IF_ERROR(BindAll(node, stored));
  return Made(node, FirstAxes(graph_->shape(node), x.rank()));
}

Lowering::Result Lowering::ConvolveTransposed(const Value& x, const Value& weight,
                                              const std::optional<Value>& bias,
                                              const std::vector<Slide>& window, int64_t groups,
                                              const Shape& output) {
  ASSIGN_OR_RETURN(const Slides slides, SlidesFor(x, window));
  if (weight.rank() != x.rank() || weight.shape[0] != x.shape[1] || groups < 1 ||
      groups > x.shape[1]) {
    return Refusal("a weight of ", Describe(weight.shape), " does not fit an input of ",
                   Describe(x.shape), groups == 1 ? "" : absl::StrCat(" in ", groups, " groups"));
  }
  RETURN_IF_ERROR(CheckComputedShape(output));
  ASSIGN_OR_RETURN(const NodeId images, ImagesOf(x, /*keeps_depth=*/true));
  const NodeId node =
      graph_->TransposedConvolution(Name(), images,
                                    {.channels = weight.shape[1] * groups,
                                     .window = slides,
                                     .bias = bias.has_value(),
                                     .groups = groups},
                                    output.size() == 1 ? FirstAxes(output, 2) : output);
  RETURN_IF_ERROR(BindAll(node, WithBias(weight, bias)));
  return Made(node, FirstAxes(graph_->shape(node), x.rank()));
}

Lowering::Result Lowering::Embed(const Value& weight, const Value& indices) {
  // Whole numbers above this are not all floats.
  constexpr int64_t kMostRows = int64_t{1} << 24;
  if (weight.rank() == 0 || weight.shape[0] > kMostRows)
    return Refusal("cannot pick rows of ", Describe(weight.shape));
  const Shape table = Around(weight.shape, 0);
  ASSIGN_OR_RETURN(const NodeId picks, NodeOf(indices, {ElementCount(indices.shape)}));
  std::optional<NodeId> computed;
  if (weight.node) {
    ASSIGN_OR_RETURN(computed, NodeOf(weight, {table[1], table[2]}));
  }
  const NodeId node = graph_->Embedding(Name(), picks, table[1], table[2]);
  if (computed) {
    graph_->node(node).inputs.push_back(*computed);
    graph_->node(node).parameters.clear();
  } else {
    RETURN_IF_ERROR(Bind(weight, node, 0));
  }

  // An input whose own values get here must stay inside the table.
  const std::set<Opcode> movements = {RESHAPE, TRANSPOSE, SLICE, CONCAT, RESAMPLE};
  std::set<NodeId> seen;
  for (std::vector<NodeId> open = {picks}; !open.empty();) {
    Node& source = graph_->node(open.back());
    const bool is_new = seen.insert(open.back()).second;
    open.pop_back();
    if (is_new && movements.contains(source.opcode))
      open.insert(open.end(), source.inputs.begin(), source.inputs.end());
    if (!source.is_input()) continue;
    source.rows = source.rows == 0 ? table[1] : std::min(source.rows, table[1]);
    for (const double index : source.given ? std::span(*source.given) : std::span<const float>()) {
      if (index < -static_cast<double>(table[1]) || index >= static_cast<double>(table[1]))
        return Refusal("the index ", index, " is outside a table of ", table[1], " rows");
    }
  }
  Shape shape = indices.shape;
  shape.insert(shape.end(), weight.shape.begin() + 1, weight.shape.end());
  return Made(node, shape);
}

Lowering::Result Lowering::Dense(const Value& x, const Value& weight,
                                 const std::optional<Value>& bias) {
  if (x.rank() == 0 || weight.rank() != 2 || x.shape.back() != weight.shape[1]) {
    return Refusal("a weight of ", Describe(weight.shape), " does not fit an input of ",
                   Describe(x.shape));
  }
  ASSIGN_OR_RETURN(const NodeId rows, NodeOf(x, FirstAxes(Around(x.shape, x.rank() - 1), 2)));
  const NodeId node = graph_->Dense(Name(), rows, weight.shape[0], bias.has_value());
  RETURN_IF_ERROR(BindAll(node, WithBias(weight, bias)));
  Shape shape = x.shape;
  shape.back() = weight.shape[0];
  return Made(node, shape);
}

Lowering::Result Lowering::MatrixProduct(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) return Refusal("cannot multiply a scalar as a matrix");
  if (!b.node && b.rank() == 2) {
    ASSIGN_OR_RETURN(const Value weight, Transpose(b, {1, 0}));
    return Dense(a, weight, std::nullopt);
  }
  std::array<Value, 2> factors = {a, b};
  factors[0].shape = Ranked(a.shape, 2);
  if (b.rank() == 1) factors[1].shape.push_back(1);
  ASSIGN_OR_RETURN(Shape shape, BroadcastShape(FirstAxes(factors[0].shape, factors[0].rank() - 2),
                                               FirstAxes(factors[1].shape, factors[1].rank() - 2)));
  std::array<NodeId, 2> nodes{};
  for (const int i : {0, 1}) {
    const Helping helping(*this, "expand");
    const int64_t rows = factors[i].shape.rbegin()[1], columns = factors[i].shape.back();
    Shape whole = shape;
    whole.insert(whole.end(), {rows, columns});
    ASSIGN_OR_RETURN(factors[i].node, NodeOf(factors[i]));
    ASSIGN_OR_RETURN(const Value expanded, Expand({factors[i].shape, factors[i].node}, whole));
    ASSIGN_OR_RETURN(nodes[i], NodeOf(expanded, {ElementCount(shape), rows, columns}));
  }
  if (a.rank() > 1) shape.push_back(a.shape.rbegin()[1]);
  if (b.rank() > 1) shape.push_back(b.shape.back());
  return Made(graph_->MatrixProduct(Name(), nodes[0], nodes[1]), shape);
}

// Both formats keep the biased variance.
Lowering::Result Lowering::BatchNorm(const Value& x, const Normalization& normalization) {
  const bool is_sound = normalization.epsilon >= 0 && normalization.epsilon < 1e30 &&
                        normalization.momentum >= 0 && normalization.momentum <= 1;
  if (!is_sound) {
    return Refusal("its epsilon or its momentum is out of range");
  }
  ASSIGN_OR_RETURN(const NodeId input,
                   x.rank() == 2 ? NodeOf(x, x.shape) : ImagesOf(x, /*keeps_depth=*/true));
  const NodeId id = graph_->BatchNorm(Name(), input);
  Node& node = graph_->node(id);
  node.attributes.set_epsilon(normalization.epsilon);
  node.momentum = 1 - normalization.momentum;
  node.unbiased = false;
  RETURN_IF_ERROR(BindAll(
      id, {normalization.gamma, normalization.beta, normalization.mean, normalization.variance}));
  return Made(id, x.shape);
}

Lowering::Result Lowering::FrozenBatchNorm(const Value& x, Normalization normalization) {
  auto& [gamma, beta, mean, variance, epsilon, momentum] = normalization;
  Shape by_channel(x.rank() - 1, 1);
  by_channel[0] = x.shape[1];
  for (const auto& [value, otherwise] :
       {std::pair(&gamma, 1), {&beta, 0}, {&mean, 0}, {&variance, 1}}) {
    if (value->node) return Refusal("its weights are computed by the model");
    if (!value->constant) {
      if (weights_ != nullptr) weights_->Take(value->weight, value->shape);
      RETURN_IF_ERROR(allowance_.Take(value->shape));
      value->constant = Expanded(Array::Scalar(otherwise), value->shape);
    }
    ASSIGN_OR_RETURN(*value, Reshape(*value, by_channel));
    // Also on the raw input.
    if (!value->weight.empty() && value->role == Declaration::Role::kUnknown)
      value->role = Declaration::Role::kParameter;
  }
  changes_.Add(Changes::Kind::kGlobalStatistics, layer_);
  Value y;
  {
    const Helping helping(*this, "part");
    ASSIGN_OR_RETURN(const Value factor, Fold({Value::Of(variance.array())}, /*integral=*/false,
                                              [&](std::span<const double> stored) {
                                                return 1 /
                                                       std::sqrt(stored[0] + normalization.epsilon);
                                              }));
    ASSIGN_OR_RETURN(y, Combine(Arithmetic::kSubtract, x, Value::Of(mean.array())));
    ASSIGN_OR_RETURN(y, Combine(Arithmetic::kMultiply, y, factor));
    ASSIGN_OR_RETURN(y, Combine(Arithmetic::kMultiply, y, gamma));
  }
  ASSIGN_OR_RETURN(y, Combine(Arithmetic::kAdd, y, beta));
  if (y.node) graph_->node(*y.node).family = kFrozenBatchNorm;
  return y;
}

Lowering::Result Lowering::Pool(Pooling kind, const Value& x, const std::vector<Slide>& window) {
  ASSIGN_OR_RETURN(const Slides slides, SlidesFor(x, window));
  ASSIGN_OR_RETURN(const NodeId images, ImagesOf(x, /*keeps_depth=*/true));
  // The builder may pad, and looks at each window of an axis.
  for (int axis = 0; axis < std::ssize(window); ++axis) {
    if (window[axis].IsSound())
      RETURN_IF_ERROR(
          AllowTaps(x.shape[2 + axis] + window[axis].padding + window[axis].end_padding()));
  }
  const NodeId node = kind == Pooling::kMax ? graph_->MaxPool(Name(), images, slides)
                                            : graph_->AveragePool(Name(), images, slides,
                                                                  kind == Pooling::kAverageInside);
  return Made(node, FirstAxes(graph_->shape(node), x.rank()));
}

Lowering::Result Lowering::GlobalPool(Pooling kind, const Value& x) {
  ASSIGN_OR_RETURN(const NodeId images, ImagesOf(x, /*keeps_depth=*/true));
  const Shape shape = graph_->shape(images);
  std::vector<Slide> window;
  for (const int64_t length : std::span(shape).subspan(2)) window.push_back({.size = length});
  ASSIGN_OR_RETURN(Value pooled, Pool(kind, {shape, images}, window));
  pooled.shape = FirstAxes({shape[0], shape[1]}, x.rank());
  return pooled;
}

Lowering::Result Lowering::Normalize(const Value& x, const GraphBuilder::LrnOptions& options) {
  ASSIGN_OR_RETURN(const NodeId images, ImagesOf(x));
  return Made(graph_->Normalize(Name(), images, options), x.shape);
}

Lowering::Result Lowering::Softmax(const Value& x, int64_t axis, bool logarithm) {
  ASSIGN_OR_RETURN(const int along, AxisOf(axis, x.rank()));
  const Shape around = Around(x.shape, along);
  ASSIGN_OR_RETURN(
      const NodeId input,
      NodeOf(x, along == 1 ? NodeShape(x.shape) : FirstAxes(around, around[2] == 1 ? 2 : 3)));
  return Made(graph_->Softmax(Name(), input, logarithm), x.shape);
}

}  // namespace zooparity
