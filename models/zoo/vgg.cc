#include "models/zoo/vgg.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

absl::StatusOr<Graph> WithHead(GraphBuilder graph, NodeId x, const ModelSize& size) {
  constexpr int64_t kFeatures = 4096;
  x = graph.Flatten("head.flatten", x);
  for (const std::string number : {"1", "2"}) {
    x = graph.Relu("head.relu" + number, graph.Dense("head.hidden" + number, x, kFeatures));
    x = graph.Dropout("head.dropout" + number, x, size.DropoutOr(0.5));
  }
  graph.Dense("head.dense", x, size.classes);
  return std::move(graph).Finish();
}

}  // namespace

absl::StatusOr<Graph> Build(const Vgg& model, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  NodeId x = GraphBuilder::kImages;
  for (size_t stage = 0; stage < model.layers_per_stage.size(); ++stage) {
    const std::string name = absl::StrCat("block", stage + 1);
    const int64_t channels = std::min(64 << stage, 512);
    for (int layer = 1; layer <= model.layers_per_stage[stage]; ++layer) {
      x = graph.Convolution(absl::StrCat(name, ".conv", layer), x, {channels, Padded(3), true});
      if (model.batch_norm) x = graph.BatchNorm(absl::StrCat(name, ".bn", layer), x);
      x = graph.Relu(absl::StrCat(name, ".relu", layer), x);
    }
    x = graph.MaxPool(name + ".pool", x, Slides::Square({.size = 2, .stride = 2}));
  }
  return WithHead(std::move(graph), x, size);
}

absl::StatusOr<Graph> Build(const AlexNet& /*model*/, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  NodeId x = GraphBuilder::kImages;
  const auto add = [&](int number, int64_t channels, const Slides& window, bool pool) {
    const std::string name = absl::StrCat("block", number);
    x = graph.Relu(name + ".relu", graph.Convolution(name + ".conv", x, {channels, window, true}));
    if (pool) x = graph.MaxPool(name + ".pool", x, Slides::Square({.size = 3, .stride = 2}));
  };
  add(1, 64, Slides::Square({11, 4, 2}), true);
  add(2, 192, Padded(5), true);
  add(3, 384, Padded(3), false);
  add(4, 256, Padded(3), false);
  add(5, 256, Padded(3), true);
  return WithHead(std::move(graph), x, size);
}

}  // namespace zooparity
