#include "models/zoo/transformers_names.h"

#include <map>
#include <variant>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

using absl::StrCat;
using Paths = std::map<std::string, std::string>;

// Within a block of either transformer. `attention` is what it calls the part before the
// projection.
std::string PathInBlock(const ZooLayer& layer, const std::string& attention) {
  const Paths paths = {{"norm1", "layernorm_before"},
                       {"qkv", attention + ".qkv"},
                       {"offsets", attention + ".relative_position_bias_table"},
                       {"projection", "attention.output.dense"},
                       {"norm2", "layernorm_after"},
                       {"dense1", "intermediate.dense"},
                       {"dense2", "output.dense"}};
  return paths.at(layer.Role());
}

std::string PathInResNet(const ZooLayer& layer) {
  if (layer.Has("head")) return "classifier.1";
  const char* const kind = layer.is_norm ? "normalization" : "convolution";
  if (layer.Has("stem")) return StrCat("resnet.embedder.embedder.", kind);
  return StrCat("resnet.encoder.stages.", layer.numbers[0] - 1, ".layers.", layer.numbers[1] - 1,
                layer.Has("projection") ? ".shortcut" : StrCat(".layer.", layer.numbers[2] - 1),
                ".", kind);
}

std::string PathInViT(const ZooLayer& layer) {
  if (layer.Has("block"))
    return StrCat("vit.encoder.layer.", layer.numbers[0] - 1, ".",
                  PathInBlock(layer, "attention.attention"));
  const Paths paths = {{"conv", "vit.embeddings.patch_embeddings.projection"},
                       {"class_token", "vit.embeddings.cls_token"},
                       {"positions", "vit.embeddings.position_embeddings"},
                       {"final_norm", "vit.layernorm"},
                       {"dense", "classifier"}};
  return paths.at(layer.Role());
}

std::string PathInSwin(const ZooLayer& layer) {
  const bool is_norm = layer.Role() == "norm";
  if (layer.Has("stem"))
    return is_norm ? "swin.embeddings.norm" : "swin.embeddings.patch_embeddings.projection";
  if (layer.Has("head")) return is_norm ? "swin.layernorm" : "classifier";
  if (layer.Has("downsample"))
    return StrCat("swin.encoder.layers.", layer.numbers[0] - 2, ".downsample.", layer.Role());
  return StrCat("swin.encoder.layers.", layer.numbers[0] - 1, ".blocks.", layer.numbers[1] - 1, ".",
                PathInBlock(layer, "attention.self"));
}

std::string PathInConvNeXt(const ZooLayer& layer) {
  const bool is_norm = layer.Role() == "norm";
  if (layer.Has("stem"))
    return StrCat("convnext.embeddings.", is_norm ? "layernorm" : "patch_embeddings");
  if (layer.Has("head")) return is_norm ? "convnext.layernorm" : "classifier";
  const std::string stage = StrCat("convnext.encoder.stages.", layer.numbers[0] - 1);
  if (layer.Has("downsample")) return StrCat(stage, ".downsampling_layer.", is_norm ? 0 : 1);
  const Paths paths = {{"conv", "dwconv"},
                       {"norm", "layernorm"},
                       {"dense1", "pwconv1"},
                       {"dense2", "pwconv2"},
                       {"gain", "layer_scale_parameter"}};
  return StrCat(stage, ".layers.", layer.numbers[1] - 1, ".", paths.at(layer.Role()));
}

using Naming = std::string (*)(const ZooLayer&);

// Null for any other model. The library's MobileNets and EfficientNets pad as TensorFlow does.
Naming NamingOf(const ZooModel& model) {
  if (const auto* resnet = std::get_if<ResNet>(&model.architecture))
    return resnet->vendor == Vendor::kTorchvision ? PathInResNet : nullptr;
  if (std::holds_alternative<ViT>(model.architecture)) return PathInViT;
  if (std::holds_alternative<Swin>(model.architecture)) return PathInSwin;
  return std::holds_alternative<ConvNeXt>(model.architecture) ? PathInConvNeXt : nullptr;
}

}  // namespace

bool IsInTransformers(const ZooModel& model) { return NamingOf(model) != nullptr; }

std::string PathInTransformers(const ZooModel& model, const ZooLayer& layer) {
  return NamingOf(model)(layer);
}

std::optional<double> EpsilonInTransformers(const std::string& gamma) {
  const bool differs = gamma.starts_with("vit.") || gamma.starts_with("convnext.layernorm.");
  return differs ? std::optional(1e-12) : std::nullopt;
}

}  // namespace zooparity
