#include "models/zoo/zoo.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace zooparity {
namespace {

absl::StatusOr<Graph> BuildArchitecture(const ZooModel& model, const ModelSize& size) {
  return std::visit([&](const auto& architecture) { return Build(architecture, size); },
                    model.architecture);
}

void AddResNets(std::vector<ZooModel>& zoo) {
  const std::map<int, std::vector<int>> blocks = {{18, {2, 2, 2, 2}},
                                                  {34, {3, 4, 6, 3}},
                                                  {50, {3, 4, 6, 3}},
                                                  {101, {3, 4, 23, 3}},
                                                  {152, {3, 8, 36, 3}}};
  for (const int version : {1, 2}) {
    for (const auto& [depth, stages] : blocks)
      zoo.push_back(
          {absl::StrCat("resnet", depth, "_v", version), ResNet{version, depth >= 50, stages}});
  }
  const auto add = [&](const std::string& name, int depth, int64_t widening = 1,
                       int64_t groups = 1) {
    zoo.push_back({name, ResNet{1, depth >= 50, blocks.at(depth), 64, Vendor::kTorchvision,
                                widening, groups}});
  };
  for (const auto& [depth, stages] : blocks) add(absl::StrCat("resnet", depth), depth);
  add("resnext50_32x4d", 50, 2, 32);
  add("resnext101_32x8d", 101, 4, 32);
  add("resnext101_64x4d", 101, 4, 64);
  add("wide_resnet50_2", 50, 2);
  add("wide_resnet101_2", 101, 2);
}

void AddRecent(std::vector<ZooModel>& zoo) {
  const auto add = [&](const char* name, const auto& architecture) {
    zoo.push_back({name, architecture, /*is_recent=*/true});
  };
  add("mobilenet_v3_small", MobileNetV3(/*is_large=*/false, Scheme::kTorchvision));
  add("mobilenet_v3_large", MobileNetV3(/*is_large=*/true, Scheme::kTorchvision));
  add("mobilenetv3_small_100", MobileNetV3(/*is_large=*/false, Scheme::kTimm));
  add("mobilenetv3_large_100", MobileNetV3(/*is_large=*/true, Scheme::kTimm));
  add("efficientnet_b0", EfficientNet(1));
  add("efficientnet_b1", EfficientNet(1.1));
  add("convnext_tiny", ConvNeXt{{3, 3, 9, 3}});
  add("convnext_small", ConvNeXt{{3, 3, 27, 3}});
  add("vit_b_16", ViT{.patch = 16});
  add("vit_b_32", ViT{.patch = 32});
  add("swin_t", Swin{{2, 2, 6, 2}});
  add("swin_s", Swin{{2, 2, 18, 2}});
}

std::vector<ZooModel> MakeZoo() {
  std::vector<ZooModel> zoo;
  AddResNets(zoo);
  for (const Vendor vendor : {Vendor::kGluon, Vendor::kTorchvision}) {
    const std::string name = vendor == Vendor::kGluon ? "densenet" : "tv_densenet";
    zoo.push_back({name + "121", DenseNet{{6, 12, 24, 16}, 64, 32, vendor}});
    zoo.push_back({name + "161", DenseNet{{6, 12, 36, 24}, 96, 48, vendor}});
    zoo.push_back({name + "169", DenseNet{{6, 12, 32, 32}, 64, 32, vendor}});
    zoo.push_back({name + "201", DenseNet{{6, 12, 48, 32}, 64, 32, vendor}});
  }
  for (const bool batch_norm : {false, true}) {
    const std::string suffix = batch_norm ? "_bn" : "";
    zoo.push_back({"vgg11" + suffix, Vgg{{1, 1, 2, 2, 2}, batch_norm}});
    zoo.push_back({"vgg13" + suffix, Vgg{{2, 2, 2, 2, 2}, batch_norm}});
    zoo.push_back({"vgg16" + suffix, Vgg{{2, 2, 3, 3, 3}, batch_norm}});
    zoo.push_back({"vgg19" + suffix, Vgg{{2, 2, 4, 4, 4}, batch_norm}});
  }
  zoo.push_back({"alexnet", AlexNet()});
  zoo.push_back({"squeezenet1.0", SqueezeNet{0}});
  zoo.push_back({"squeezenet1.1", SqueezeNet{1}});
  for (const int version : {1, 2}) {
    for (const auto& [name, width] :
         {std::pair("0.25", 0.25), {"0.5", 0.5}, {"0.75", 0.75}, {"1.0", 1.0}}) {
      zoo.push_back({absl::StrCat(version == 1 ? "mobilenet" : "mobilenetv2_", name),
                     MobileNet{version, width}});
    }
  }
  zoo.push_back({"mobilenet_v2", MobileNet{2, 1, Vendor::kTorchvision}});
  AddRecent(zoo);
  return zoo;
}

std::string Whose(Vendor vendor) {
  return vendor == Vendor::kGluon ? "Gluon's " : "torchvision's ";
}

std::string SummaryOf(const ResNet& model) {
  return absl::StrCat(Whose(model.vendor), model.version == 2 ? "pre-activation " : "",
                      model.bottleneck ? "bottleneck" : "basic", " blocks ",
                      absl::StrJoin(model.blocks_per_stage, "-"),
                      model.groups > 1 ? absl::StrCat(", ", model.groups, " groups") : "");
}

std::string SummaryOf(const DenseNet& model) {
  return absl::StrCat(Whose(model.vendor), "dense layers ",
                      absl::StrJoin(model.layers_per_stage, "-"), ", growth ", model.growth);
}

std::string SummaryOf(const Vgg& model) {
  return absl::StrCat("3x3 convolutions ", absl::StrJoin(model.layers_per_stage, "-"),
                      model.batch_norm ? ", with batch norm" : "");
}

std::string SummaryOf(const AlexNet& /*model*/) {
  return "five convolutions and three dense layers";
}

std::string SummaryOf(const SqueezeNet& /*model*/) {
  return "eight fire modules, ceil-mode pooling";
}

std::string SummaryOf(const MobileNet& model) {
  return Whose(model.vendor) +
         (model.version == 1 ? "depthwise separable convolutions" : "inverted residual blocks");
}

std::string SummaryOf(const MbConvNet& model) {
  const char* const whose = model.schemes.size() > 1            ? ""
                            : model.schemes[0] == Scheme::kTimm ? "timm's "
                                                                : "torchvision's ";
  return absl::StrCat(whose, "inverted residual blocks with squeeze and excitation");
}

std::string SummaryOf(const ConvNeXt& model) {
  return absl::StrCat("7x7 depthwise blocks ", absl::StrJoin(model.blocks_per_stage, "-"));
}

std::string SummaryOf(const ViT& model) {
  return absl::StrCat(model.blocks, " transformer blocks, patches of ", model.patch);
}

std::string SummaryOf(const Swin& model) {
  return absl::StrCat("shifted-window blocks ", absl::StrJoin(model.blocks_per_stage, "-"));
}

std::string SummaryOf(const EveryLayer& /*model*/) {
  return "a place for each kind of fault, for the self-test";
}

}  // namespace

absl::StatusOr<Graph> ZooModel::Build(const ModelSize& size) const {
  absl::StatusOr<Graph> graph = BuildArchitecture(*this, size);
  if (graph.ok()) return graph;
  return absl::InvalidArgumentError(
      absl::StrCat("an image size of ", size.image_size, " is too small for ", name,
                   ", which needs at least ", SmallestImageSize(), ": ", graph.status().message()));
}

int64_t ZooModel::SmallestImageSize() const {
  int64_t too_small = 0;
  int64_t enough = ModelSize().image_size;
  while (enough - too_small > 1) {
    const int64_t middle = (too_small + enough) / 2;
    (BuildArchitecture(*this, {.image_size = middle}).ok() ? enough : too_small) = middle;
  }
  return enough;
}

std::string ZooModel::Summary() const {
  return std::visit([](const auto& model) { return SummaryOf(model); }, architecture);
}

const std::vector<ZooModel>& Zoo() {
  static const auto* const zoo = new std::vector<ZooModel>(MakeZoo());
  return *zoo;
}

absl::StatusOr<const ZooModel*> FindZooModel(const std::string& name) {
  static const auto* const self_test = new ZooModel{kSelfTestModel, EveryLayer()};
  if (name == self_test->name) return self_test;
  std::vector<std::string> names;
  for (const ZooModel& model : Zoo()) {
    if (model.name == name) return &model;
    names.push_back(model.name);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown model '", name, "'; the models are ", absl::StrJoin(names, ", ")));
}

}  // namespace zooparity
