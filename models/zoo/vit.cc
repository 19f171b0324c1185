#include "models/zoo/vit.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/zoo/tokens.h"

namespace zooparity {

absl::StatusOr<Graph> Build(const ViT& model, const ModelSize& size) {
  constexpr double kEpsilon = 1e-6;
  GraphBuilder graph(size.ImageShape());
  NodeId x = Patches(graph, "stem.conv", GraphBuilder::kImages, model.width, model.patch);
  if (!graph.status().ok()) return graph.status();
  const Nchw maps(graph.shape(x));
  const int64_t length = 1 + maps.h * maps.w;
  x = graph.Transpose("stem.patches", graph.Reshape("stem.pixels", x, {maps.n, maps.c, length - 1}),
                      {0, 2, 1});
  const NodeId first =
      graph.Resample("stem.repeat", Learned(graph, "stem.class_token", {1, 1, maps.c}),
                     {Picking(Picks(maps.n, 0)), {}, {}}, "repeat");
  x = graph.Concat("stem.concat", {first, x});
  x = graph.BroadcastAdd("stem.add", x, Learned(graph, "stem.positions", {1, length, maps.c}));
  x = graph.Reshape("stem.tokens", x, {maps.n * length, maps.c});

  for (int block = 1; block <= model.blocks; ++block) {
    const std::string name = absl::StrCat("block", block);
    const NodeId y = graph.LayerNorm(name + ".norm1", x, kEpsilon);
    x = graph.Add(name + ".add1",
                  {x, SelfAttention(graph, name + ".attention", y, length, model.heads)});
    x = graph.Add(name + ".add2",
                  {x, Mlp(graph, name, graph.LayerNorm(name + ".norm2", x, kEpsilon))});
  }

  x = graph.LayerNorm("head.final_norm", x, kEpsilon);
  x = graph.Slice("head.first", graph.Reshape("head.samples", x, {maps.n, length, maps.c}), 0, 1);
  x = graph.Dropout("head.dropout", graph.Flatten("head.flatten", x), size.dropout);
  graph.Dense("head.dense", x, size.classes);
  return std::move(graph).Finish();
}

std::string PathOf(const ViT& /*model*/, const ZooLayer& layer, Scheme scheme) {
  const std::map<std::string, std::pair<const char*, const char*>> paths = {
      {"conv", {"conv_proj", "patch_embed.proj"}},
      {"class_token", {"class_token", "cls_token"}},
      {"positions", {"encoder.pos_embedding", "pos_embed"}},
      {"norm1", {"ln_1", "norm1"}},
      {"qkv", {"self_attention.in_proj_", "attn.qkv"}},
      {"projection", {"self_attention.out_proj", "attn.proj"}},
      {"norm2", {"ln_2", "norm2"}},
      {"dense1", {"mlp.0", "mlp.fc1"}},
      {"dense2", {"mlp.3", "mlp.fc2"}},
      {"final_norm", {"encoder.ln", "norm"}},
      {"dense", {"heads.head", "head"}}};
  const bool timm = scheme == Scheme::kTimm;
  const char* const path = timm ? paths.at(layer.Role()).second : paths.at(layer.Role()).first;
  if (!layer.Has("block")) return path;
  return absl::StrCat(timm ? "blocks." : "encoder.layers.encoder_layer_", layer.numbers[0] - 1, ".",
                      path);
}

}  // namespace zooparity
