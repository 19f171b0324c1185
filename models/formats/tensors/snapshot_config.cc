#include "models/formats/tensors/snapshot_config.h"

#include <string>
#include <variant>

#include "absl/strings/match.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "models/formats/tensors/json.h"
#include "models/formats/tensors/snapshot.h"

namespace zooparity {
namespace {

constexpr int64_t kMostBytes = 16 << 20;

// Under the names that `transformers` has for them.
Json SettingsOf(const ZooModel& model) {
  if (const auto* vit = std::get_if<ViT>(&model.architecture))
    return {{"hidden_act", "gelu"}, {"layer_norm_eps", 1e-12}, {"num_attention_heads", vit->heads}};
  if (std::holds_alternative<Swin>(model.architecture))
    return {{"hidden_act", "gelu"}, {"layer_norm_eps", 1e-5}};
  if (std::holds_alternative<ConvNeXt>(model.architecture))
    return {{"hidden_act", "gelu"}, {"layer_norm_eps", 1e-12}};
  if (!std::holds_alternative<ResNet>(model.architecture)) return Json::object();
  return {{"hidden_act", "relu"},
          {"downsample_in_first_stage", false},
          {"downsample_in_bottleneck", false}};
}

// Empty if there is none.
std::string DifferenceFrom(const ZooModel& model, const Json& config) {
  const Json settings = SettingsOf(model);
  for (const auto& [name, own] : settings.items()) {
    if (config.value(name, own) != own) {
      return absl::StrCat("its ", name, " is ", config.at(name).dump(), ", where ", model.name,
                          " has ", own.dump());
    }
  }
  const std::string timm_name = config.value("architecture", "");
  if (timm_name.starts_with("tf_"))
    return absl::StrCat(Quoted(timm_name), " pads as TensorFlow does, unlike ", model.name);
  if (absl::StrContains(timm_name, "quickgelu"))
    return absl::StrCat(Quoted(timm_name), " has another activation than ", model.name);
  return "";
}

absl::Status Check(const File& file, const ZooModel& model) {
  if (file.size() > kMostBytes) return Refusal("is over the limit of ", kMostBytes >> 20, " MiB");
  ASSIGN_OR_RETURN(const std::string text, ReadText(file));
  return ReadJson(text, [&](const Json& config) {
    const std::string difference = DifferenceFrom(model, config);
    if (difference.empty()) return absl::OkStatus();
    return Refusal(difference, "; export that network to ONNX, or to run ", model.name,
                   " with these weights, give their file and not the folder");
  });
}

}  // namespace

absl::Status CheckSnapshotConfig(const std::filesystem::path& snapshot, const Files& files,
                                 const ZooModel& model) {
  if (!files.Exists(snapshot / kSnapshotConfig)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const File file, files.Open(snapshot / kSnapshotConfig));
  return At(file.name(), Check(file, model));
}

}  // namespace zooparity
