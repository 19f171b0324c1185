#include "models/graph/attention_fusion.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace zooparity {
namespace {

// What a softmax and its two products are made of. Each node is given behind its reshapings.
struct Parts {
  NodeId query, turned_key, value;
  // Samples, heads, queries and keys.
  Shape scores;
  double scale = 1;
  // It has `mask_shape`, of four axes, once it is reshaped.
  std::optional<NodeId> mask;
  Shape mask_shape;
  // If set, this formula of `mask` gives what is added to the scores.
  std::string mask_formula;
  // If set, the node of the family kMaskedRows, whose rows get no weights.
  std::optional<NodeId> masked_rows;
  // From the second product back to the first.
  std::vector<std::string> layers;
};

// So far below any score that adding it is the same as choosing it.
constexpr double kHuge = -1e30;

bool IsHuge(absl::string_view word) {
  double number = 0;
  return absl::SimpleAtod(word, &number) && number < kHuge;
}

class Matcher {
 public:
  Matcher(const Graph& graph, v1::Mode mode) : nodes_(graph.nodes), readers_(nodes_.size()) {
    for (const Graph::Output& output : graph.outputs) ++readers_[output.node];
    for (const Node& node : nodes_) {
      for (const NodeId input : node.inputs) ++readers_[input];
      learns_.push_back(
          mode == v1::MODE_TRAINING &&
          (std::ranges::any_of(node.parameters, &Parameter::trainable) ||
           std::ranges::any_of(node.inputs, [&](NodeId id) -> bool { return learns_[id]; })));
    }
  }

  bool IsRead(NodeId id) const { return readers_[id] > 0; }

  std::optional<Parts> Match(const Node& product) const {
    if (product.opcode != MATRIX_PRODUCT) return std::nullopt;
    const Shape& weights = nodes_[product.inputs[0]].shape;
    Parts parts{.value = Source(product.inputs[1]),
                .scores = {weights[0], 1, weights[1], weights[2]},
                .layers = {product.name}};
    if (const Shape& values = nodes_[parts.value].shape;
        values.size() == 4 && values[0] * values[1] == weights[0])
      std::copy_n(values.begin(), 2, parts.scores.begin());

    const Node* softmax = Private(product.inputs[0]);
    if (softmax != nullptr && softmax->attributes.formula() == "x0 0 x1 where") {
      parts.masked_rows = MaskedRowsBehind(softmax->inputs[0]);
      parts.layers.push_back(softmax->name);
      softmax = parts.masked_rows ? Private(softmax->inputs[1]) : nullptr;
    }
    if (softmax == nullptr || softmax->opcode != SOFTMAX ||
        softmax->shape != Shape{weights[0] * weights[1], weights[2]})
      return std::nullopt;
    parts.layers.push_back(softmax->name);
    const NodeId scores = Source(softmax->inputs[0]);
    if (parts.masked_rows &&
        Source(nodes_[Source(nodes_[*parts.masked_rows].inputs[0])].inputs[0]) != scores)
      return std::nullopt;

    const Node& first = nodes_[TakeScale(TakeMask(scores, parts), parts)];
    if (first.opcode != MATRIX_PRODUCT || first.shape != weights ||
        (parts.mask && learns_[*parts.mask]))
      return std::nullopt;
    parts.layers.push_back(first.name);
    parts.query = TakeScale(Source(first.inputs[0]), parts);
    parts.turned_key = TakeScale(Source(first.inputs[1]), parts);
    return parts;
  }

 private:
  NodeId Source(NodeId id) const {
    while (nodes_[id].opcode == RESHAPE) id = nodes_[id].inputs[0];
    return id;
  }

  // The same, or null if anything else reads it.
  const Node* Private(NodeId id) const {
    while (readers_[id] == 1 && nodes_[id].opcode == RESHAPE) id = nodes_[id].inputs[0];
    return readers_[id] == 1 ? &nodes_[id] : nullptr;
  }

  std::optional<NodeId> MaskedRowsBehind(NodeId id) const {
    while (nodes_[id].opcode == RESHAPE || nodes_[id].family == "expand") id = nodes_[id].inputs[0];
    return nodes_[id].family == kMaskedRows ? std::optional(id) : std::nullopt;
  }

  bool IsScale(NodeId id) const {
    return nodes_[id].opcode == WEIGHTED_SUM && nodes_[id].inputs.size() == 1;
  }

  bool IsProduct(NodeId id) const {
    id = Source(id);
    return IsScale(id) ? IsProduct(nodes_[id].inputs[0]) : nodes_[id].opcode == MATRIX_PRODUCT;
  }

  // These two move what they can into `parts`, and return the node that is left.
  NodeId TakeScale(NodeId id, Parts& parts) const {
    if (!IsScale(id) || readers_[id] > 1) return id;
    parts.scale *= nodes_[id].attributes.coefficients(0);
    parts.layers.push_back(nodes_[id].name);
    return TakeScale(Source(nodes_[id].inputs[0]), parts);
  }

  NodeId TakeMask(NodeId id, Parts& parts) const {
    const Node& node = nodes_[id];
    const Shape& whole = node.shape;
    if (node.inputs.size() != 2 || whole.size() < 2 || whole.size() > 4 ||
        !std::equal(whole.end() - 2, whole.end(), parts.scores.begin() + 2))
      return id;
    const std::vector<std::string> words = absl::StrSplit(node.attributes.formula(), ' ');
    const bool adds = node.opcode == BROADCAST_ADD ||
                      (node.opcode == WEIGHTED_SUM &&
                       std::ranges::count(node.attributes.coefficients(), 1.0) == 2);
    const bool chooses =
        words.size() == 4 && words[0] == "x0" && words[3] == "where" &&
        ((words[1] == "x1" && IsHuge(words[2])) || (IsHuge(words[1]) && words[2] == "x1"));
    if (!adds && !chooses) return id;
    const int own = chooses || (node.opcode == WEIGHTED_SUM && !IsProduct(node.inputs[0])) ? 1 : 0;
    if (chooses)
      parts.mask_formula =
          words[1] == "x1" ? "x0 0 " + words[2] + " where" : "x0 " + words[1] + " 0 where";
    const auto with_heads = [](Shape shape) {
      shape.insert(shape.end() - 2, 4 - shape.size(), 1);
      return shape;
    };
    parts.mask = node.inputs[1 - own];
    parts.mask_shape = with_heads(nodes_[*parts.mask].shape);
    parts.scores = with_heads(whole);
    parts.layers.push_back(node.name);
    return Source(node.inputs[own]);
  }

  const std::vector<Node>& nodes_;
  std::vector<int> readers_;
  std::vector<bool> learns_;
};

// Appends the nodes of one fused attention to the nodes that come before it.
class Writer {
 public:
  Writer(std::vector<Node>& nodes, std::set<std::string>& names, const Node& product)
      : nodes_(nodes), names_(names), product_(product) {}

  // Returns the node that stands for the product.
  NodeId Write(const Parts& parts) {
    const Nchw scores(parts.scores);
    const int64_t features =
        ElementCount(nodes_[parts.query].shape) / (scores.n * scores.c * scores.h);
    Node attention{
        .name = product_.name,
        .opcode = ATTENTION,
        .inputs = {Reshaped("query", parts.query, {scores.n, scores.c, scores.h, features}),
                   Key(parts.turned_key, {scores.n, scores.c, scores.w, features}),
                   Reshaped("value", parts.value,
                            {scores.n, scores.c, scores.w, product_.shape[2]})},
        .shape = {scores.n, scores.c, scores.h, product_.shape[2]},
        .fused_layers = {parts.layers.rbegin(), parts.layers.rend()}};
    attention.attributes.add_coefficients(parts.scale);
    std::optional<NodeId> kept;
    if (parts.mask) {
      NodeId mask = Reshaped("mask", *parts.mask, parts.mask_shape);
      if (!parts.mask_formula.empty()) mask = Computed("mask", parts.mask_formula, mask);
      const NodeId largest = LargestOfRows(mask);
      // Beside a huge mask a kernel's log-sum loses the row's length, and its gradients are then
      // too large by that factor. So such a row's mask is raised, which does not change a softmax.
      const NodeId rise = Computed("rise", "x0 -1000 < x0 neg 0 where", largest);
      attention.inputs.push_back(Append({"mask", BROADCAST_ADD, {mask, rise}, parts.mask_shape}));
      // The model's sum of such a mask and the scores keeps no digit of the scores.
      const NodeId counts = Computed("counts", absl::StrCat(kHuge, " x0 <="), largest);
      attention.inputs[0] = Append(
          {"query", MULTIPLY, {attention.inputs[0], counts}, nodes_[attention.inputs[0]].shape});
      if (parts.masked_rows) {
        kept = Computed("kept_rows",
                        nodes_[*parts.masked_rows].attributes.formula() + " 0 ==", largest);
      }
    }
    nodes_.push_back(std::move(attention));
    auto y = static_cast<NodeId>(nodes_.size() - 1);
    if (kept) y = Append({"kept", MULTIPLY, {y, *kept}, nodes_[y].shape});
    return Reshaped("matrices", y, product_.shape);
  }

 private:
  NodeId Append(Node helper) {
    helper.name = absl::StrCat(product_.name, "/", helper.name);
    while (!names_.insert(helper.name).second) helper.name += "'";
    nodes_.push_back(std::move(helper));
    return static_cast<NodeId>(nodes_.size() - 1);
  }

  NodeId Reshaped(const std::string& name, NodeId id, const Shape& shape) {
    return nodes_[id].shape == shape ? id : Append({name, RESHAPE, {id}, shape});
  }

  NodeId Computed(const std::string& name, const std::string& formula, NodeId id) {
    Node node{name, FORMULA, {id}, nodes_[id].shape};
    node.attributes.set_formula(formula);
    return Append(std::move(node));
  }

  // A transposition that made the keys into columns is changed, and not followed by another.
  NodeId Key(NodeId turned, const Shape& shape) {
    const Node& made = nodes_[turned];
    const bool is_transposed = made.opcode == TRANSPOSE && made.shape.size() > 2 &&
                               made.shape.back() == shape[2] && made.shape.rbegin()[1] == shape[3];
    Node turn{"key", TRANSPOSE, made.inputs, made.shape, made.attributes};
    if (!is_transposed) {
      turn = {"key", TRANSPOSE, {}, {shape[0], shape[1], shape[3], shape[2]}};
      turn.inputs = {Reshaped("turned_key", turned, turn.shape)};
      for (const int axis : {0, 1, 2, 3}) turn.attributes.add_permutation(axis);
    }
    auto& order = *turn.attributes.mutable_permutation();
    std::swap(order[order.size() - 2], order[order.size() - 1]);
    std::swap(turn.shape[order.size() - 2], turn.shape.back());
    return Reshaped("keys", std::ranges::is_sorted(order) ? turn.inputs[0] : Append(turn), shape);
  }

  NodeId LargestOfRows(NodeId mask) {
    Node largest{"largest", MAX_POOL, {mask}, nodes_[mask].shape};
    *largest.attributes.mutable_window() =
        Slides{{}, {.size = std::exchange(largest.shape[3], 1)}}.ToWindow();
    return Append(std::move(largest));
  }

  std::vector<Node>& nodes_;
  std::set<std::string>& names_;
  const Node& product_;
};

}  // namespace

Graph WithAttentionFused(Graph graph, v1::Mode mode) {
  const Matcher matcher(graph, mode);
  std::set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.name);
  std::vector<Node> nodes;
  // By node of `graph`.
  std::vector<NodeId> places;
  for (Node node : graph.nodes) {
    if (std::optional<Parts> parts = matcher.Match(node)) {
      for (NodeId* id : {&parts->query, &parts->turned_key, &parts->value}) *id = places[*id];
      if (parts->mask) parts->mask = places[*parts->mask];
      if (parts->masked_rows) parts->masked_rows = places[*parts->masked_rows];
      places.push_back(Writer(nodes, names, node).Write(*parts));
      continue;
    }
    for (NodeId& input : node.inputs) input = places[input];
    places.push_back(static_cast<NodeId>(nodes.size()));
    nodes.push_back(std::move(node));
  }
  if (nodes.size() == graph.nodes.size()) return graph;
  // All sides are given the same tensors, so what nothing read before has to stay.
  const size_t outputs = graph.outputs.size();
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (!matcher.IsRead(id)) graph.outputs.push_back({.node = id});
  }
  graph.nodes = std::move(nodes);
  for (Graph::Output& output : graph.outputs) output.node = places[output.node];
  DropUnneeded(graph);
  graph.outputs.resize(outputs);
  return graph;
}

}  // namespace zooparity
