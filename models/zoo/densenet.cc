#include "models/zoo/densenet.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

constexpr GraphBuilder::Fan kFan = GraphBuilder::Fan::kIn;

NodeId ActivateAndConvolve(GraphBuilder& graph, const std::string& name, const std::string& suffix,
                           NodeId x, int64_t channels, int64_t window) {
  return graph.Convolution(name + ".conv" + suffix, Activate(graph, name, suffix, x),
                           {.channels = channels, .window = Padded(window), .fan = kFan});
}

NodeId DenseLayer(GraphBuilder& graph, const std::string& name, NodeId input, int64_t growth,
                  double dropout) {
  NodeId x = ActivateAndConvolve(graph, name, "1", input, 4 * growth, 1);
  x = ActivateAndConvolve(graph, name, "2", x, growth, 3);
  return graph.Concat(name + ".concat", {input, graph.Dropout(name + ".dropout", x, dropout)});
}

NodeId Transition(GraphBuilder& graph, const std::string& name, NodeId x) {
  x = ActivateAndConvolve(graph, name, "", x, graph.Channels(x) / 2, 1);
  return graph.AveragePool(name + ".pool", x, Slides::Square({.size = 2, .stride = 2}));
}

}  // namespace

absl::StatusOr<Graph> Build(const DenseNet& model, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  NodeId x = Stem(graph, GraphBuilder::kImages, model.stem_channels, kFan);
  for (size_t stage = 0; stage < model.layers_per_stage.size(); ++stage) {
    if (stage > 0) x = Transition(graph, absl::StrCat("transition", stage), x);
    for (int layer = 1; layer <= model.layers_per_stage[stage]; ++layer) {
      x = DenseLayer(graph, absl::StrCat("stage", stage + 1, ".layer", layer), x, model.growth,
                     size.dropout);
    }
  }
  x = Activate(graph, "head", "", x);
  x = model.vendor == Vendor::kTorchvision
          ? graph.GlobalAveragePool("head.pool", x)
          : graph.AveragePool("head.pool", x, Slides::Square({.size = 7, .stride = 7}));
  graph.Dense("head.dense", graph.Flatten("head.flatten", x), size.classes);
  return std::move(graph).Finish();
}

}  // namespace zooparity
