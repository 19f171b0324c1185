#include "models/zoo/convnext.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/zoo/tokens.h"

namespace zooparity {
namespace {

constexpr double kEpsilon = 1e-6;

// Along the channels of each pixel.
NodeId NormalizedMaps(GraphBuilder& graph, const std::string& prefix, NodeId x) {
  const Shape maps = graph.shape(x);
  x = graph.LayerNorm(prefix + ".norm", TokensOf(graph, prefix + ".tokens", x), kEpsilon);
  return MapsOf(graph, prefix + ".maps", x, maps);
}

NodeId Block(GraphBuilder& graph, const std::string& name, NodeId input) {
  const Shape maps = graph.shape(input);
  NodeId x = graph.Convolution(name + ".conv", input,
                               {maps[1], Padded(7), true, GraphBuilder::Fan::kIn, maps[1]});
  x = graph.LayerNorm(name + ".norm", TokensOf(graph, name + ".tokens", x), kEpsilon);
  x = Mlp(graph, name, x);
  const NodeId gain =
      graph.Constant(name + ".gain", {.shape = {1, maps[1]}, .initializer = {.value = 1e-6}});
  x = MapsOf(graph, name + ".maps", graph.Multiply(name + ".scale", x, gain), maps);
  return graph.Add(name + ".add", {x, input});
}

}  // namespace

absl::StatusOr<Graph> Build(const ConvNeXt& model, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  NodeId x = Patches(graph, "stem.conv", GraphBuilder::kImages, model.width, 4);
  if (!graph.status().ok()) return graph.status();
  x = NormalizedMaps(graph, "stem", x);
  for (int stage = 1; stage <= std::ssize(model.blocks_per_stage); ++stage) {
    const std::string name = absl::StrCat("stage", stage);
    if (stage > 1) {
      x = NormalizedMaps(graph, name + ".downsample", x);
      x = Patches(graph, name + ".downsample.conv", x, 2 * graph.Channels(x), 2);
      if (!graph.status().ok()) return graph.status();
    }
    for (int block = 1; block <= model.blocks_per_stage[stage - 1]; ++block)
      x = Block(graph, absl::StrCat(name, ".block", block), x);
  }
  x = graph.Flatten("head.flatten", graph.GlobalAveragePool("head.pool", x));
  x = graph.Dropout("head.dropout", graph.LayerNorm("head.norm", x, kEpsilon), size.dropout);
  graph.Dense("head.dense", x, size.classes);
  return std::move(graph).Finish();
}

std::string PathOf(const ConvNeXt& /*model*/, const ZooLayer& layer, Scheme scheme) {
  const bool timm = scheme == Scheme::kTimm, is_norm = layer.Role() == "norm";
  if (layer.Has("stem")) return absl::StrCat(timm ? "stem." : "features.0.", is_norm ? 1 : 0);
  if (layer.Has("head") && is_norm) return timm ? "head.norm" : "classifier.0";
  if (layer.Has("head")) return timm ? "head.fc" : "classifier.2";
  const int stage = layer.numbers[0] - 1;
  if (layer.Has("downsample")) {
    return timm ? absl::StrCat("stages.", stage, ".downsample.", is_norm ? 0 : 1)
                : absl::StrCat("features.", 2 * stage, ".", is_norm ? 0 : 1);
  }
  const std::map<std::string, std::pair<const char*, const char*>> paths = {
      {"conv", {"block.0", "conv_dw"}},
      {"norm", {"block.2", "norm"}},
      {"dense1", {"block.3", "mlp.fc1"}},
      {"dense2", {"block.5", "mlp.fc2"}},
      {"gain", {"layer_scale", "gamma"}}};
  const auto& [of_torchvision, of_timm] = paths.at(layer.Role());
  const int block = layer.numbers[1] - 1;
  return timm ? absl::StrCat("stages.", stage, ".blocks.", block, ".", of_timm)
              : absl::StrCat("features.", 2 * stage + 1, ".", block, ".", of_torchvision);
}

}  // namespace zooparity
