#include "models/formats/lowering/lowering.h"

#include <algorithm>
#include <cmath>

#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// An operator of a file may take several.
constexpr int64_t kMostGraphNodes = 100'000;

// A name goes into each entry of a report, and into labels of metrics. Its end says the most.
std::string FitForReport(const std::string& name) {
  constexpr size_t kLongest = 200;
  if (name.size() <= kLongest) return Printable(name);
  size_t start = name.size() - kLongest;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) ++start;
  return "..." + Printable(name.substr(start));
}

}  // namespace

absl::StatusOr<int> AxisOf(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    return Refusal("a tensor of ", rank, " axes has no axis ", axis);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Shape NodeShape(Shape shape) {
  constexpr size_t kMostAxes = 4;
  if (shape.size() > kMostAxes)
    shape[kMostAxes - 1] = ElementCount(std::span(shape).subspan(kMostAxes - 1));
  shape.resize(std::clamp<size_t>(shape.size(), 1, kMostAxes), 1);
  return shape;
}

absl::Status CheckComputedShape(const Shape& shape) {
  // Where cuDNN's descriptors stop.
  RETURN_IF_ERROR(CheckShape(shape, (int64_t{1} << 31) - 1));
  if (ElementCount(shape) > 0) return absl::OkStatus();
  return Refusal("a tensor of ", Describe(shape), " is empty");
}

void Lowering::BeginLayer(const std::string& name) { layer_ = FitForReport(name); }

std::string Lowering::Name() {
  std::string name = layer_;
  while (name == kLossLayer || graph_->Has(name))
    name = absl::StrCat(layer_, "#", ++uses_of_name_[layer_] + 1);
  return name;
}

Lowering::Result Lowering::Made(NodeId node, const Shape& shape) {
  RETURN_IF_ERROR(graph_->status());
  RETURN_IF_ERROR(CheckComputedShape(shape));
  if (graph_->size() > kMostGraphNodes)
    return Refusal("the model is over the limit of ", kMostGraphNodes, " layers");
  return Value{shape, node};
}

Lowering::Result Lowering::Input(const Shape& shape, const Array* given, bool is_integral) {
  RETURN_IF_ERROR(CheckComputedShape(shape));
  for (int64_t i = 0; is_integral && given != nullptr && i < given->size(); ++i) {
    if (std::abs((*given)[i]) > 0x1p24)
      return Refusal("holds a whole number beyond 2^24, which fp32 cannot keep exactly");
    if ((*given)[i] != std::trunc((*given)[i]))
      return Refusal("takes whole numbers, but the data have ", (*given)[i]);
  }
  const bool is_first = !graph_;
  if (is_first && given != nullptr && !given->IsFinite()) return Refusal("holds NaN or infinity");
  if (is_first) graph_.emplace(NodeShape(shape));
  const NodeId node = is_first ? GraphBuilder::kImages : graph_->Input(Name(), NodeShape(shape));
  if (given != nullptr) {
    // Any later input may be a mask.
    ASSIGN_OR_RETURN(const Value values, is_first ? Value::Of(*given) : Tamed(Value::Of(*given)));
    graph_->node(node).given = values.array().As(/*integral=*/false).floats;
  }
  graph_->node(node).is_integral = is_integral;
  ASSIGN_OR_RETURN(Value input, Made(node, shape));
  input.is_integral = is_integral;
  return input;
}

absl::StatusOr<NodeId> Lowering::NodeOf(const Value& value, const Shape& shape, bool may_learn) {
  RETURN_IF_ERROR(CheckComputedShape(shape));
  if (value.node && graph_->shape(*value.node) == shape) return *value.node;
  const Helping helping(*this, value.node ? "reshape" : "operand");
  if (value.node) return graph_->Reshape(Name(), *value.node, shape);
  // An exporter stores a formula's numbers as it stores weights, but a weight is seldom a scalar.
  const bool learns =
      value.role == Declaration::Role::kParameter || (may_learn && value.rank() > 0);
  if (!learns) Hold(value);
  const NodeId node =
      graph_->Constant(Name(), {"operand", shape, {Initializer::Kind::kUniform, 1}, learns});
  RETURN_IF_ERROR(Bind(value, node, 0));
  return node;
}

absl::StatusOr<NodeId> Lowering::NodeOf(const Value& value) {
  return value.node ? *value.node : NodeOf(value, NodeShape(value.shape));
}

Lowering::Result Lowering::Unfolded(const Value& value) {
  if (value.weight.empty() || value.form == Value::Form::kComputed) return value;
  ASSIGN_OR_RETURN(const NodeId node, NodeOf(value));
  return Value{value.shape, node};
}

bool Lowering::HasWeightsBehind(const Value& value) {
  for (auto id = static_cast<NodeId>(has_weights_behind_.size()); id < graph_->size(); ++id) {
    const Node& node = graph_->node(id);
    has_weights_behind_.push_back(std::ranges::any_of(node.parameters, &Parameter::trainable) ||
                                  std::ranges::any_of(node.inputs, [&](NodeId input) -> bool {
                                    return has_weights_behind_[input];
                                  }));
  }
  return !value.node || has_weights_behind_[*value.node];
}

absl::Status Lowering::AllowTaps(int64_t count) {
  // A tap takes the memory of about that many elements.
  constexpr int64_t kElementsPerTap = 64;
  return allowance_.Take({count, kElementsPerTap});
}

absl::StatusOr<Graph> Lowering::Finish(const std::vector<std::pair<std::string, Value>>& outputs) {
  if (weights_ != nullptr) RETURN_IF_ERROR(weights_->Check());
  std::vector<Graph::Output> named;
  for (const auto& [name, value] : outputs) {
    if (value.node) named.push_back({FitForReport(name), *value.node, value.shape});
  }
  if (named.empty()) return Refusal("no output of the model depends on an input");
  SettleWeights();
  return std::move(*graph_).Finish(std::move(named));
}

}  // namespace zooparity
