#include "models/zoo/stem.h"

namespace zooparity {

Slides Padded(int64_t size, int64_t stride) { return Slides::Square({size, stride, size / 2}); }

NodeId Activate(GraphBuilder& graph, const std::string& prefix, const std::string& suffix,
                NodeId x) {
  return graph.Relu(prefix + ".relu" + suffix, graph.BatchNorm(prefix + ".bn" + suffix, x));
}

NodeId Stem(GraphBuilder& graph, NodeId images, int64_t channels, GraphBuilder::Fan fan) {
  const NodeId x = graph.Convolution("stem.conv", images,
                                     {.channels = channels, .window = Padded(7, 2), .fan = fan});
  return graph.MaxPool("stem.pool", Activate(graph, "stem", "", x), Padded(3, 2));
}

}  // namespace zooparity
