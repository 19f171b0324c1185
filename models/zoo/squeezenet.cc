#include "models/zoo/squeezenet.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

NodeId Convolve(GraphBuilder& graph, const std::string& name, NodeId x, int64_t channels,
                const Slides& window) {
  return graph.Relu(name + "_relu",
                    graph.Convolution(name, x, {channels, window, true, GraphBuilder::Fan::kIn}));
}

}  // namespace

absl::StatusOr<Graph> Build(const SqueezeNet& model, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  const bool is_first = model.minor_version == 0;
  NodeId x = Convolve(graph, "stem.conv", GraphBuilder::kImages, is_first ? 96 : 64,
                      Slides::Square({.size = is_first ? 7 : 3, .stride = 2}));
  for (int fire = 1; fire <= SqueezeNet::kFires; ++fire) {
    const std::string name = absl::StrCat("fire", fire);
    if (model.FiresAfterPooling().contains(fire)) {
      x = graph.MaxPool(name + ".pool", x,
                        Slides::Square({.size = 3, .stride = 2, .round_up = true}));
    }
    const int64_t squeezed = int64_t{16} * ((fire + 1) / 2);
    x = Convolve(graph, name + ".squeeze", x, squeezed, Padded(1));
    x = graph.Concat(name + ".concat",
                     {Convolve(graph, name + ".expand1x1", x, 4 * squeezed, Padded(1)),
                      Convolve(graph, name + ".expand3x3", x, 4 * squeezed, Padded(3))});
  }
  x = Convolve(graph, "head.conv", graph.Dropout("head.dropout", x, size.DropoutOr(0.5)),
               size.classes, Padded(1));
  graph.Flatten("head.flatten", graph.GlobalAveragePool("head.pool", x));
  return std::move(graph).Finish();
}

}  // namespace zooparity
