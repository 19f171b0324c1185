#include "models/zoo/tokens.h"

#include <cmath>

namespace zooparity {

NodeId TokensOf(GraphBuilder& graph, const std::string& name, NodeId maps) {
  const Nchw x(graph.shape(maps));
  return graph.Reshape(name, graph.Transpose(name + "_transpose", maps, {0, 2, 3, 1}),
                       {x.n * x.h * x.w, x.c});
}

NodeId MapsOf(GraphBuilder& graph, const std::string& name, NodeId tokens, const Shape& maps) {
  const Nchw y(maps);
  return graph.Transpose(name, graph.Reshape(name + "_reshape", tokens, {y.n, y.h, y.w, y.c}),
                         {0, 3, 1, 2});
}

NodeId Patches(GraphBuilder& graph, const std::string& name, NodeId maps, int64_t channels,
               int64_t size) {
  return graph.Convolution(name, maps,
                           {channels, Slides::Square({size, size}), true, GraphBuilder::Fan::kIn});
}

NodeId Mlp(GraphBuilder& graph, const std::string& prefix, NodeId tokens) {
  const int64_t width = graph.Channels(tokens);
  const NodeId wide = graph.Dense(prefix + ".dense1", tokens, 4 * width);
  return graph.Dense(prefix + ".dense2", graph.Activate(prefix + ".gelu", wide, Activation::GELU),
                     width);
}

NodeId SelfAttention(GraphBuilder& graph, const std::string& prefix, NodeId tokens, int64_t length,
                     int64_t heads, const std::function<NodeId(NodeId)>& bias) {
  const int64_t width = graph.Channels(tokens), depth = width / heads,
                runs = graph.shape(tokens)[0] / length, matrices = runs * heads;
  NodeId x = graph.Dense(prefix + ".qkv", tokens, 3 * width);
  x = graph.Reshape(prefix + ".split", x, {runs, length, 3 * heads, depth});
  const NodeId all = graph.Transpose(prefix + ".heads", x, {0, 2, 1, 3});
  const auto part = [&](const std::string& name, int place) {
    return graph.Reshape(name, graph.Slice(name + "_slice", all, place * heads, heads),
                         {matrices, length, depth});
  };
  const NodeId query = graph.Add(prefix + ".scale", {part(prefix + ".query", 0)},
                                 {1 / std::sqrt(static_cast<double>(depth))});
  const NodeId keys = graph.Transpose(prefix + ".columns", part(prefix + ".key", 1), {0, 2, 1});
  const NodeId values = part(prefix + ".value", 2);

  x = graph.MatrixProduct(prefix + ".scores", query, keys);
  x = graph.Reshape(prefix + ".rows", bias ? bias(x) : x, {matrices * length, length});
  x = graph.Reshape(prefix + ".weights", graph.Softmax(prefix + ".softmax", x),
                    {matrices, length, length});
  x = graph.Reshape(prefix + ".by_head", graph.MatrixProduct(prefix + ".mix", x, values),
                    {runs, heads, length, depth});
  x = graph.Reshape(prefix + ".join", graph.Transpose(prefix + ".by_token", x, {0, 2, 1, 3}),
                    {runs * length, width});
  return graph.Dense(prefix + ".projection", x, width);
}

NodeId Learned(GraphBuilder& graph, const std::string& name, const Shape& shape) {
  return graph.Constant(name, {.shape = shape, .initializer = {Initializer::Kind::kNormal, 0.02}});
}

}  // namespace zooparity
