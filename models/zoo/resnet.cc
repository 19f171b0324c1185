#include "models/zoo/resnet.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

using Branch = std::vector<GraphBuilder::ConvolutionOptions>;

// The convolutions of a residual branch. Unlike torchvision, Gluon's v1 bottleneck strides in its
// first convolution and gives both 1x1 convolutions a bias.
Branch BranchOf(const ResNet& model, int64_t width, int64_t stride) {
  if (!model.bottleneck) return {{width, Padded(3, stride)}, {width, Padded(3)}};
  if (model.version == 2 || model.vendor == Vendor::kTorchvision) {
    const int64_t inner = width * model.widening;
    return {{inner, Padded(1)},
            {.channels = inner, .window = Padded(3, stride), .groups = model.groups},
            {4 * width, Padded(1)}};
  }
  return {{.channels = width, .window = Padded(1, stride), .bias = true},
          {.channels = width, .window = Padded(3)},
          {.channels = 4 * width, .window = Padded(1), .bias = true}};
}

NodeId BlockV1(GraphBuilder& graph, const std::string& name, NodeId input, const Branch& branch,
               int64_t stride) {
  NodeId x = input;
  for (size_t i = 1; i <= branch.size(); ++i) {
    x = graph.Convolution(absl::StrCat(name, ".conv", i), x, branch[i - 1]);
    x = graph.BatchNorm(absl::StrCat(name, ".bn", i), x);
    if (i < branch.size()) x = graph.Relu(absl::StrCat(name, ".relu", i), x);
  }
  NodeId shortcut = input;
  if (graph.Channels(input) != graph.Channels(x)) {
    shortcut =
        graph.Convolution(name + ".projection", input, {graph.Channels(x), Padded(1, stride)});
    shortcut = graph.BatchNorm(name + ".projection_bn", shortcut);
  }
  return graph.Relu(name + ".relu", graph.Add(name + ".add", {x, shortcut}));
}

NodeId BlockV2(GraphBuilder& graph, const std::string& name, NodeId input, const Branch& branch,
               int64_t stride) {
  const NodeId activated = Activate(graph, name, "1", input);
  NodeId x = graph.Convolution(name + ".conv1", activated, branch[0]);
  for (size_t i = 2; i <= branch.size(); ++i) {
    x = Activate(graph, name, absl::StrCat(i), x);
    x = graph.Convolution(absl::StrCat(name, ".conv", i), x, branch[i - 1]);
  }
  NodeId shortcut = input;
  if (graph.Channels(input) != graph.Channels(x)) {
    shortcut =
        graph.Convolution(name + ".projection", activated, {graph.Channels(x), Padded(1, stride)});
  }
  return graph.Add(name + ".add", {x, shortcut});
}

}  // namespace

absl::StatusOr<Graph> Build(const ResNet& model, const ModelSize& size) {
  GraphBuilder graph(size.ImageShape());
  NodeId x = GraphBuilder::kImages;
  if (model.version == 2) x = graph.BatchNorm("stem.input_bn", x, /*trainable=*/false);
  x = Stem(graph, x, model.width, GraphBuilder::Fan::kOut);

  const auto add_block = model.version == 2 ? BlockV2 : BlockV1;
  for (size_t stage = 0; stage < model.blocks_per_stage.size(); ++stage) {
    for (int block = 0; block < model.blocks_per_stage[stage]; ++block) {
      const int64_t stride = stage > 0 && block == 0 ? 2 : 1;
      x = add_block(graph, absl::StrCat("stage", stage + 1, ".block", block + 1), x,
                    BranchOf(model, model.width << stage, stride), stride);
    }
  }

  if (model.version == 2) x = Activate(graph, "head", "", x);
  x = graph.Flatten("head.flatten", graph.GlobalAveragePool("head.pool", x));
  graph.Dense("head.dense", graph.Dropout("head.dropout", x, size.dropout), size.classes);
  return std::move(graph).Finish();
}

}  // namespace zooparity
