#include "tests/support/attention_layers.h"

#include <cmath>
#include <memory>
#include <utility>
#include <vector>

#include "models/formats/lowering/changes.h"

namespace zooparity {

Parameter MaskOf(const Shape& shape) {
  std::vector<float> mask(ElementCount(shape));
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    const bool is_masked = i % shape.back() > 0 && (i + i / shape.back()) % 3 == 0;
    mask[i] = static_cast<float>(is_masked ? kMinusInfinity : std::sin(i));
  }
  return {.shape = shape,
          .trainable = false,
          .values = std::make_shared<const std::vector<float>>(std::move(mask))};
}

NodeId SpeltOutAttention(GraphBuilder& graph, const std::string& name, NodeId x, bool is_masked) {
  const Nchw in(graph.shape(x));
  const Shape matrices = {in.n * in.c, in.h, in.w};
  const GraphBuilder::ConvolutionOptions mixing = {.channels = in.c, .fan = GraphBuilder::Fan::kIn};
  const NodeId query = graph.Reshape(name + ".query", x, matrices);
  const NodeId turned =
      graph.Transpose(name + ".turn", graph.Convolution(name + ".key", x, mixing), {0, 1, 3, 2});
  NodeId y = graph.MatrixProduct(
      name + ".scores", query, graph.Reshape(name + ".columns", turned, {in.n * in.c, in.w, in.h}));
  y = graph.Add(name + ".scale", {y}, {0.3 / std::sqrt(static_cast<double>(in.w))});
  if (is_masked) {
    const NodeId mask = graph.Constant(name + ".mask", MaskOf({in.n, 1, in.h, in.h}));
    y = graph.BroadcastAdd(name + ".masked",
                           graph.Reshape(name + ".heads", y, {in.n, in.c, in.h, in.h}), mask);
  }
  y = graph.Softmax(name + ".softmax",
                    graph.Reshape(name + ".rows", y, {in.n * in.c * in.h, in.h}));
  y = graph.Reshape(name + ".weights", y, {in.n * in.c, in.h, in.h});
  return graph.Reshape(name + ".maps", graph.MatrixProduct(name, y, query), in.axes());
}

}  // namespace zooparity
