#include "models/zoo/zoo.h"

#include <algorithm>
#include <map>

#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

struct Counts {
  const char* model;
  int64_t trainable;
  // With the running statistics.
  int64_t stored;
  int64_t convolutions;
  int64_t batch_norms;
};

// Those of Gluon's model zoo, at 1000 classes.
constexpr std::array<Counts, 14> kCounts = {{
    {"resnet18_v1", 11'689'512, 11'699'112, 20, 20},
    {"resnet34_v1", 21'797'672, 21'814'696, 36, 36},
    {"resnet50_v1", 25'575'912, 25'629'032, 53, 53},
    {"resnet101_v1", 44'589'800, 44'695'144, 104, 104},
    {"resnet152_v1", 60'252'648, 60'404'072, 155, 155},
    {"resnet18_v2", 11'687'848, 11'695'796, 20, 19},
    {"resnet34_v2", 21'796'008, 21'811'380, 36, 35},
    {"resnet50_v2", 25'549'480, 25'595'060, 53, 51},
    {"resnet101_v2", 44'541'608, 44'639'412, 104, 102},
    {"resnet152_v2", 60'185'256, 60'329'140, 155, 153},
    {"densenet121", 7'978'856, 8'062'504, 120, 121},
    {"densenet161", 28'681'000, 28'900'936, 160, 161},
    {"densenet169", 14'149'480, 14'307'880, 168, 169},
    {"densenet201", 20'013'928, 20'242'984, 200, 201},
}};

absl::StatusOr<Graph> BuildModel(const std::string& name, const ModelSize& size = {}) {
  ASSIGN_OR_RETURN(const ZooModel* model, FindZooModel(name));
  return model->Build(size);
}

const Node& Layer(const Graph& graph, const std::string& name) {
  return graph.nodes.at(std::ranges::find(graph.nodes, name, &Node::name) - graph.nodes.begin());
}

TEST(Zoo, HasGluonsParameterCounts) {
  for (const Counts& expected : kCounts) {
    SCOPED_TRACE(expected.model);
    ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(expected.model));
    int64_t stored = 0;
    for (const Node& node : graph.nodes) {
      for (const Parameter& parameter : node.parameters) stored += ElementCount(parameter.shape);
    }
    EXPECT_EQ(CountTrainableParameters(graph), expected.trainable);
    EXPECT_EQ(stored, expected.stored);
    EXPECT_EQ(std::ranges::count(graph.nodes, CONVOLUTION, &Node::opcode), expected.convolutions);
    EXPECT_EQ(std::ranges::count(graph.nodes, BATCH_NORM_TRAINING, &Node::opcode),
              expected.batch_norms);
  }
}

TEST(Zoo, HasTheParameterCountsOfTheOtherFamilies) {
  const std::map<std::string, int64_t> counts = {
      // Counted by torchvision.
      {"resnet18", 11'689'512},
      {"resnet34", 21'797'672},
      {"resnet50", 25'557'032},
      {"resnet101", 44'549'160},
      {"resnet152", 60'192'808},
      {"resnext50_32x4d", 25'028'904},
      {"resnext101_32x8d", 88'791'336},
      {"resnext101_64x4d", 83'455'272},
      {"wide_resnet50_2", 68'883'240},
      {"wide_resnet101_2", 126'886'696},
      {"alexnet", 61'100'840},
      {"mobilenet_v2", 3'504'872},
      {"vgg11", 132'863'336},
      {"vgg11_bn", 132'868'840},
      {"vgg13", 133'047'848},
      {"vgg13_bn", 133'053'736},
      {"vgg16", 138'357'544},
      {"vgg16_bn", 138'365'992},
      {"vgg19", 143'667'240},
      {"vgg19_bn", 143'678'248},
      {"tv_densenet121", 7'978'856},
      {"tv_densenet161", 28'681'000},
      {"tv_densenet169", 14'149'480},
      {"tv_densenet201", 20'013'928},
      {"squeezenet1.0", 1'248'424},
      {"squeezenet1.1", 1'235'496},
      {"mobilenet_v3_small", 2'542'856},
      {"mobilenet_v3_large", 5'483'032},
      {"efficientnet_b0", 5'288'548},
      {"efficientnet_b1", 7'794'184},
      {"convnext_tiny", 28'589'128},
      {"convnext_small", 50'223'688},
      {"vit_b_16", 86'567'656},
      {"vit_b_32", 88'224'232},
      {"swin_t", 28'288'354},
      {"swin_s", 49'606'258},
      // Counted by timm.
      {"mobilenetv3_small_100", 2'542'856},
      {"mobilenetv3_large_100", 5'483'032},
      // Counted by Gluon.
      {"mobilenet0.25", 470'072},
      {"mobilenet0.5", 1'331'592},
      {"mobilenet0.75", 2'585'560},
      {"mobilenet1.0", 4'231'976},
      {"mobilenetv2_0.25", 1'516'392},
      {"mobilenetv2_0.5", 1'964'736},
      {"mobilenetv2_0.75", 2'627'592},
      {"mobilenetv2_1.0", 3'504'960},
  };
  for (const auto& [name, count] : counts) {
    ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(name));
    EXPECT_EQ(CountTrainableParameters(graph), count) << name;
  }
  EXPECT_EQ(Zoo().size(), kCounts.size() + counts.size());
}

TEST(Zoo, BottlenecksStrideWhereGluonsDo) {
  ASSERT_OK_AND_ASSIGN(const Graph first, BuildModel("resnet50_v1"));
  ASSERT_OK_AND_ASSIGN(const Graph second, BuildModel("resnet50_v2"));
  EXPECT_EQ(Layer(first, "stage2.block1.conv1").shape, (Shape{1, 128, 28, 28}));
  EXPECT_EQ(Layer(second, "stage2.block1.conv1").shape, (Shape{1, 128, 56, 56}));
  EXPECT_EQ(second.nodes[Layer(second, "stage2.block1.projection").inputs[0]].name,
            "stage2.block1.relu1");
}

TEST(Zoo, BuildsAtAnyBatchSizeAndClassCount) {
  ASSERT_OK_AND_ASSIGN(const Graph resnet, BuildModel("resnet34_v2", {3, 97, 5}));
  EXPECT_EQ(Layer(resnet, "head.relu").shape, (Shape{3, 512, 4, 4}));
  EXPECT_EQ(resnet.nodes.back().shape, (Shape{3, 5}));
  // The last window is a fixed 7x7, so a map of 14x14 leaves four pixels.
  ASSERT_OK_AND_ASSIGN(const Graph densenet, BuildModel("densenet121", {1, 448, 2}));
  EXPECT_EQ(Layer(densenet, "head.flatten").shape, (Shape{1, 4096}));
}

TEST(Zoo, SaysHowLargeAnImageMustBe) {
  EXPECT_THAT(BuildModel("densenet169", {.image_size = 220}), IsRefusedWith("needs at least 221"));
  ASSERT_OK(BuildModel("densenet169", {.image_size = 221}));
  ASSERT_OK(BuildModel("resnet18_v1", {.image_size = 1}));
}

TEST(Zoo, ScalesWeightsAsPyTorchDoes) {
  ASSERT_OK_AND_ASSIGN(const Graph resnet, BuildModel("resnet18_v1"));
  ASSERT_OK_AND_ASSIGN(const Graph densenet, BuildModel("densenet121"));
  EXPECT_DOUBLE_EQ(Layer(resnet, "stem.conv").parameters[0].initializer.value,
                   std::sqrt(2.0 / (64 * 49)));
  EXPECT_DOUBLE_EQ(Layer(densenet, "stem.conv").parameters[0].initializer.value,
                   std::sqrt(2.0 / (3 * 49)));
}

}  // namespace
}  // namespace zooparity
