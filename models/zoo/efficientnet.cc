#include "models/zoo/efficientnet.h"

#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

using absl::StrCat;
using Block = MbConvNet::Block;

class Builder {
 public:
  Builder(const MbConvNet& model, const ModelSize& size)
      : model_(model), size_(size), graph_(size.ImageShape()) {}

  absl::StatusOr<Graph> Build() && {
    const bool is_mobilenet = model_.is_mobilenet();
    NodeId x = Normalized("stem", GraphBuilder::kImages, {is_mobilenet ? 16 : 32, Padded(3, 2)});
    x = Activated("stem", x);
    for (size_t stage = 0; stage < model_.stages.size(); ++stage) {
      for (size_t i = 0; i < model_.stages[stage].size(); ++i)
        x = Inverted(StrCat("stage", stage + 1, ".block", i + 1), x, model_.stages[stage][i]);
    }
    x = Activated("last", Normalized("last", x, {graph_.Channels(x) * (is_mobilenet ? 6 : 4)}));
    x = graph_.Flatten("head.flatten", graph_.GlobalAveragePool("head.pool", x));
    if (is_mobilenet) x = Activated("head", graph_.Dense("head.hidden", x, model_.hidden));
    x = graph_.Dropout("head.dropout", x, size_.DropoutOr(0.2));
    graph_.Dense("head.dense", x, size_.classes);
    return std::move(graph_).Finish();
  }

 private:
  NodeId Normalized(const std::string& name, NodeId x,
                    const GraphBuilder::ConvolutionOptions& options) {
    x = graph_.BatchNorm(name + ".bn", graph_.Convolution(name + ".conv", x, options));
    graph_.node(x).attributes.set_epsilon(model_.epsilon);
    graph_.node(x).momentum = model_.momentum;
    return x;
  }

  NodeId Activated(const std::string& name, NodeId x, bool has_relu = false) {
    if (has_relu) return graph_.Relu(name + ".relu", x);
    return model_.is_mobilenet() ? graph_.Activate(name + ".swish", x, Activation::HARD_SWISH)
                                 : graph_.Activate(name + ".silu", x, Activation::SILU);
  }

  NodeId Excited(const std::string& name, NodeId x, int64_t squeezed) {
    NodeId gate = graph_.GlobalAveragePool(name + ".pool", x);
    gate = graph_.Convolution(name + ".squeeze", gate, {.channels = squeezed, .bias = true});
    gate = graph_.Convolution(name + ".excite", Activated(name, gate, model_.is_mobilenet()),
                              {.channels = graph_.Channels(x), .bias = true});
    gate = model_.is_mobilenet()
               ? graph_.Activate(name + ".gate", gate, Activation::HARD_SIGMOID, 1.0 / 6, 0.5)
               : graph_.Activate(name + ".gate", gate, Activation::SIGMOID);
    return graph_.Multiply(name + ".scale", x, gate);
  }

  NodeId Inverted(const std::string& name, NodeId input, const Block& block) {
    NodeId x = input;
    if (block.expanded != graph_.Channels(x)) {
      x = Normalized(name + ".expand", x, {block.expanded});
      x = Activated(name + ".expand", x, block.has_relu);
    }
    x = Normalized(name + ".depthwise", x,
                   {.channels = block.expanded,
                    .window = Padded(block.window, block.stride),
                    .groups = block.expanded});
    x = Activated(name + ".depthwise", x, block.has_relu);
    if (block.squeezed > 0) x = Excited(name + ".se", x, block.squeezed);
    x = Normalized(name + ".project", x, {block.channels});
    const bool is_residual = block.stride == 1 && block.channels == graph_.Channels(input);
    return is_residual ? graph_.Add(name + ".add", {x, input}) : x;
  }

  const MbConvNet& model_;
  const ModelSize& size_;
  GraphBuilder graph_;
};

std::string PathInBlock(const MbConvNet& model, const ZooLayer& layer, bool timm) {
  const int stage = layer.numbers[0] - 1, index = layer.numbers[1] - 1;
  // Only the first stage has no expansion.
  const int expansions = stage > 0 ? 1 : 0;
  const int part = layer.Has("expand") ? 0 : layer.Has("depthwise") ? expansions : expansions + 1;
  const bool is_se = layer.Has(".se."), squeezes = layer.Has("squeeze");
  if (timm) {
    const std::string block = StrCat("blocks.", stage, ".", index, ".");
    if (is_se) return block + (squeezes ? "se.conv_reduce" : "se.conv_expand");
    if (layer.is_norm) return StrCat(block, "bn", part + 1);
    return block + (layer.Has("depthwise") ? "conv_dw" : part == 2 ? "conv_pwl" : "conv_pw");
  }
  int before = index;
  for (int earlier = 0; earlier < stage; ++earlier)
    before += static_cast<int>(model.stages[earlier].size());
  const std::string block = model.is_mobilenet()
                                ? StrCat("features.", before + 1, ".block.")
                                : StrCat("features.", stage + 1, ".", index, ".block.");
  if (is_se) return StrCat(block, part, squeezes ? ".fc1" : ".fc2");
  const bool follows_se = layer.Has("project") && model.stages[stage][index].squeezed > 0;
  return StrCat(block, part + (follows_se ? 1 : 0), layer.is_norm ? ".1" : ".0");
}

}  // namespace

MbConvNet EfficientNet(double depth) {
  // The window, the stride, the channels and the blocks.
  constexpr std::array<std::array<int, 4>, 7> kStages = {{{3, 1, 16, 1},
                                                          {3, 2, 24, 2},
                                                          {5, 2, 40, 2},
                                                          {3, 2, 80, 3},
                                                          {5, 1, 112, 3},
                                                          {5, 2, 192, 4},
                                                          {3, 1, 320, 1}}};
  MbConvNet model;
  int64_t inputs = 32;
  for (const auto& [window, stride, channels, blocks] : kStages) {
    const int expansion = model.stages.empty() ? 1 : 6;
    std::vector<Block>& stage = model.stages.emplace_back();
    for (int i = 0; i < blocks * depth; ++i, inputs = channels)
      stage.push_back({window, inputs * expansion, channels, inputs / 4, i == 0 ? stride : 1});
  }
  return model;
}

MbConvNet MobileNetV3(bool is_large, Scheme scheme) {
  constexpr bool kRelu = true;
  MbConvNet model{.hidden = is_large ? 1280 : 1024, .schemes = {scheme}};
  if (scheme == Scheme::kTorchvision) {
    model.epsilon = 1e-3;
    model.momentum = 0.01;
  }
  if (is_large) {
    model.stages = {
        {{3, 16, 16, 0, 1, kRelu}},
        {{3, 64, 24, 0, 2, kRelu}, {3, 72, 24, 0, 1, kRelu}},
        {{5, 72, 40, 24, 2, kRelu}, {5, 120, 40, 32, 1, kRelu}, {5, 120, 40, 32, 1, kRelu}},
        {{3, 240, 80, 0, 2}, {3, 200, 80, 0}, {3, 184, 80, 0}, {3, 184, 80, 0}},
        {{3, 480, 112, 120}, {3, 672, 112, 168}},
        {{5, 672, 160, 168, 2}, {5, 960, 160, 240}, {5, 960, 160, 240}}};
  } else {
    model.stages = {{{3, 16, 16, 8, 2, kRelu}},
                    {{3, 72, 24, 0, 2, kRelu}, {3, 88, 24, 0, 1, kRelu}},
                    {{5, 96, 40, 24, 2}, {5, 240, 40, 64}, {5, 240, 40, 64}},
                    {{5, 120, 48, 32}, {5, 144, 48, 40}},
                    {{5, 288, 96, 72, 2}, {5, 576, 96, 144}, {5, 576, 96, 144}}};
  }
  return model;
}

absl::StatusOr<Graph> Build(const MbConvNet& model, const ModelSize& size) {
  return Builder(model, size).Build();
}

std::string PathOf(const MbConvNet& model, const ZooLayer& layer, Scheme scheme) {
  const bool timm = scheme == Scheme::kTimm, is_mobilenet = model.is_mobilenet();
  if (layer.Has("stage")) return PathInBlock(model, layer, timm);
  if (layer.Has("hidden")) return timm ? "conv_head" : "classifier.0";
  if (layer.Has("head"))
    return timm ? "classifier" : is_mobilenet ? "classifier.3" : "classifier.1";
  const char* const position = layer.is_norm ? ".1" : ".0";
  if (layer.Has("stem"))
    return timm ? (layer.is_norm ? "bn1" : "conv_stem") : StrCat("features.0", position);
  if (timm && is_mobilenet)
    return StrCat("blocks.", model.stages.size(), layer.is_norm ? ".0.bn1" : ".0.conv");
  if (timm) return layer.is_norm ? "bn2" : "conv_head";
  size_t before = 1;
  for (const std::vector<Block>& stage : model.stages) before += is_mobilenet ? stage.size() : 1;
  return StrCat("features.", before, position);
}

}  // namespace zooparity
