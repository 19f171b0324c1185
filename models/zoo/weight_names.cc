#include "models/zoo/weight_names.h"

#include <algorithm>
#include <array>
#include <variant>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "models/zoo/transformers_names.h"

namespace zooparity {
namespace {

using absl::StrCat;

std::string PathOf(const ResNet& model, const ZooLayer& layer, Scheme scheme) {
  const bool gluon = scheme == Scheme::kGluon;
  const int shift = model.version - 1;
  if (layer.Has("dense")) return gluon ? "output" : "fc";
  if (layer.Has("input_bn")) return "features.0";
  if (layer.Has("head")) return StrCat("features.", 5 + model.blocks_per_stage.size());
  const std::string kind = layer.is_norm ? "bn" : "conv";
  if (layer.Has("stem")) return gluon ? StrCat("features.", shift + layer.is_norm) : kind + "1";
  const std::string block =
      StrCat(gluon ? "features." : "layer", layer.numbers[0] + (gluon ? 3 + shift : 0), ".",
             layer.numbers[1] - 1, ".");
  if (layer.Has("projection"))
    return StrCat(block, "downsample", shift == 1 ? "" : layer.is_norm ? ".1" : ".0");
  if (gluon && model.version == 1)
    return StrCat(block, "body.", 3 * (layer.numbers[2] - 1) + layer.is_norm);
  return StrCat(block, kind, layer.numbers[2]);
}

std::string PathOf(const DenseNet& model, const ZooLayer& layer, Scheme scheme) {
  const bool gluon = scheme == Scheme::kGluon;
  const std::vector<int>& at = layer.numbers;
  const std::string kind = layer.is_norm ? "norm" : "conv";
  const int after_norm = layer.is_norm ? 0 : 2;
  if (layer.Has("dense")) return gluon ? "output" : "classifier";
  if (layer.Has("head"))
    return gluon ? StrCat("features.", 3 + 2 * model.layers_per_stage.size()) : "features.norm5";
  if (layer.Has("stem"))
    return gluon ? StrCat("features.", layer.is_norm) : StrCat("features.", kind, 0);
  if (layer.Has("transition"))
    return gluon ? StrCat("features.", 3 + 2 * at[0], ".", after_norm)
                 : StrCat("features.transition", at[0], ".", kind);
  return gluon ? StrCat("features.", 2 + 2 * at[0], ".", at[1] - 1, ".1.",
                        3 * (at[2] - 1) + after_norm)
               : StrCat("features.denseblock", at[0], ".denselayer", at[1], ".", kind, at[2]);
}

std::string PathOf(const Vgg& /*model*/, const ZooLayer& layer, Scheme scheme) {
  if (!layer.Has("head")) return StrCat("features.", layer.id - 1);
  const int number = layer.numbers.empty() ? 3 : layer.numbers[0];
  if (scheme == Scheme::kTorchvision) return StrCat("classifier.", 3 * (number - 1));
  if (scheme == Scheme::kTimm) return number == 3 ? "head.fc" : StrCat("pre_logits.fc", number);
  // Gluon has no Flatten here, and its dense layers hold their activations.
  return number == 3 ? "output" : StrCat("features.", layer.id - 1 - number);
}

std::string PathOf(const AlexNet& /*model*/, const ZooLayer& layer, Scheme scheme) {
  const bool gluon = scheme == Scheme::kGluon;
  if (layer.numbers.empty()) return gluon ? "output" : "classifier.6";
  const int before = layer.numbers[0] - 1;
  if (layer.Has("head"))
    return gluon ? StrCat("features.", 9 + 2 * before) : StrCat("classifier.", 1 + 3 * before);
  return StrCat("features.", layer.id - 1 - (gluon ? before : 0));
}

std::string PathOf(const SqueezeNet& model, const ZooLayer& layer, Scheme scheme) {
  const bool gluon = scheme == Scheme::kGluon;
  if (layer.Has("stem")) return "features.0";
  if (layer.Has("head")) return gluon ? "output.0" : "classifier.1";
  const int fire = layer.numbers[0];
  const int64_t pools =
      std::ranges::count_if(model.FiresAfterPooling(), [&](int first) { return first <= fire; });
  const std::string part = !gluon                 ? layer.name.substr(layer.name.find('.') + 1)
                           : layer.Has("squeeze") ? "0.0"
                           : layer.Has("1x1")     ? "1.0.0"
                                                  : "1.1.0";
  return StrCat("features.", 1 + fire + pools, ".", part);
}

// `part` counts a block's convolutions from 0.
std::string TimmBlockPath(int block, int part, bool is_norm) {
  const char* const convolution = block == 1
                                      ? std::array{"conv_dw", "conv_pw"}.at(part)
                                      : std::array{"conv_pw", "conv_dw", "conv_pwl"}.at(part);
  int stage = 0;
  while (block > MobileNet::kBlocksPerStage[stage]) block -= MobileNet::kBlocksPerStage[stage++];
  return StrCat("blocks.", stage, ".", block - 1, ".",
                is_norm ? StrCat("bn", part + 1) : convolution);
}

std::string PathOf(const MobileNet& model, const ZooLayer& layer, Scheme scheme) {
  const bool gluon = scheme == Scheme::kGluon, timm = scheme == Scheme::kTimm;
  const int norm = layer.is_norm;
  if (model.version == 1) return layer.Has("head") ? "output" : StrCat("features.", layer.id - 1);
  if (layer.Has("head")) return gluon ? "output.0" : timm ? "classifier" : "classifier.1";
  if (layer.Has("stem"))
    return timm ? (layer.is_norm ? "bn1" : "conv_stem")
                : StrCat(gluon ? "features." : "features.0.", norm);
  if (layer.Has("last"))
    return timm    ? (layer.is_norm ? "bn2" : "conv_head")
           : gluon ? StrCat("features.", 20 + norm)
                   : StrCat("features.18.", norm);
  const int block = layer.numbers[0], role = layer.Has("expand")      ? 0
                                             : layer.Has("depthwise") ? 1
                                                                      : 2;
  if (gluon) return StrCat("features.", block + 2, ".out.", 3 * role + norm);
  // Only Gluon's first block has an expansion.
  const int part = block == 1 ? std::max(role - 1, 0) : role;
  if (timm) return TimmBlockPath(block, part, layer.is_norm);
  return role == 2 ? StrCat("features.", block, ".conv.", part + norm)
                   : StrCat("features.", block, ".conv.", part, ".", norm);
}

std::string PathOf(const EveryLayer& /*model*/, const ZooLayer& layer, Scheme /*scheme*/) {
  return layer.name;
}

// Gluon's export numbers the layers of each kind within a scope.
std::string ExportedName(const ZooModel& model, const ZooLayer& layer, Opcode opcode,
                         std::map<std::string, int>& counts) {
  std::string scope = layer.Has("stage") ? StrCat("stage", layer.numbers[0], "_") : "";
  if (const auto* mobilenet = std::get_if<MobileNet>(&model.architecture);
      mobilenet != nullptr && mobilenet->version == 2) {
    if (layer.Has("head")) return "output_pred";
    scope = layer.Has("block") ? StrCat("features_linearbottleneck", layer.numbers[0] - 1, "_")
                               : "features_";
  }
  const std::string stem = scope + (layer.is_norm     ? "batchnorm"
                                    : opcode == DENSE ? "dense"
                                                      : "conv");
  return StrCat(stem, counts[stem]++);
}

WeightNames NamesIn(Scheme scheme, const ZooModel& model, const Graph& graph) {
  WeightNames names;
  std::map<std::string, int> counts;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    // A constant of the architecture is in no file.
    if (node.parameters.empty() || node.parameters[0].values) continue;
    const ZooLayer layer(graph, id);
    const auto path_of = [&](const auto& architecture) {
      return PathOf(architecture, layer, scheme);
    };
    std::string prefix =
        scheme == Scheme::kGluonExport    ? ExportedName(model, layer, node.opcode, counts) + "_"
        : scheme == Scheme::kTransformers ? PathInTransformers(model, layer)
                                          : std::visit(path_of, model.architecture);
    if (node.is_parameter()) {
      names[{id, 0}] = prefix;
      continue;
    }
    if (!prefix.ends_with('_')) prefix += '.';
    for (int i = 0; i < std::ssize(node.parameters); ++i) {
      std::string name = absl::StrReplaceAll(node.parameters[i].name, {{"variance", "var"}});
      if (scheme >= Scheme::kTorchvision)
        name = absl::StrReplaceAll(name, {{"gamma", "weight"}, {"beta", "bias"}});
      names[{id, i}] = prefix + name;
    }
  }
  return names;
}

std::vector<Scheme> SchemesOf(const ZooModel& model) {
  using enum Scheme;
  if (const auto* net = std::get_if<MbConvNet>(&model.architecture)) return net->schemes;
  if (model.is_recent) return {kTorchvision, kTimm};
  return {kGluonExport, kGluon, kTorchvision, kTimm};
}

}  // namespace

std::vector<WeightNames> NamingsOf(const ZooModel& model, const Graph& graph) {
  std::vector<WeightNames> namings;
  for (const Scheme scheme : SchemesOf(model)) namings.push_back(NamesIn(scheme, model, graph));
  if (IsInTransformers(model)) namings.push_back(NamesIn(Scheme::kTransformers, model, graph));
  return namings;
}

std::string CanonicalWeightName(const std::string& name) {
  absl::string_view rest = name;
  while (std::ranges::any_of(
      std::array{"module.", "model.", "_orig_mod."},
      [&](const char* wrapper) { return absl::ConsumePrefix(&rest, wrapper); })) {
  }
  // "resnetv10_": the class's name, and how many of it had been made before.
  for (const char* family : {"resnetv", "densenet", "vgg", "alexnet", "squeezenet", "mobilenet"}) {
    if (absl::StartsWith(rest, family) && absl::StrContains(rest, '_'))
      rest.remove_prefix(rest.find('_') + 1);
  }
  // The published weights of torchvision's DenseNets are older than its rule against dots in names.
  if (absl::StrContains(rest, "denselayer"))
    return absl::StrReplaceAll(rest, {{"norm.", "norm"}, {"conv.", "conv"}});
  // Those of its ViTs are older than their MLP's present form.
  return absl::StrReplaceAll(rest, {{"mlp.linear_1.", "mlp.0."}, {"mlp.linear_2.", "mlp.3."}});
}

}  // namespace zooparity
