#include "models/zoo/mobilenet.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

class Builder {
 public:
  Builder(const MobileNet& model, const ModelSize& size)
      : model_(model), size_(size), graph_(size.ImageShape()) {}

  absl::StatusOr<Graph> Build() && {
    NodeId x = Activated("stem", GraphBuilder::kImages, {Scaled(32), Padded(3, 2)});
    x = model_.version == 1 ? SeparableBlocks(x) : Activated("last", InvertedBlocks(x), {1280});
    x = graph_.GlobalAveragePool("head.pool", x);
    x = graph_.Dropout("head.dropout", x,
                       size_.DropoutOr(model_.vendor == Vendor::kTorchvision ? 0.2 : 0));
    if (model_.version == 2 && model_.vendor == Vendor::kGluon) {
      graph_.Flatten("head.flatten", graph_.Convolution("head.conv", x, {size_.classes}));
    } else {
      graph_.Dense("head.dense", graph_.Flatten("head.flatten", x), size_.classes);
    }
    return std::move(graph_).Finish();
  }

 private:
  using Options = GraphBuilder::ConvolutionOptions;

  int64_t Scaled(int channels) const { return static_cast<int64_t>(channels * model_.width); }

  NodeId Normalized(const std::string& name, NodeId x, const Options& options) {
    return graph_.BatchNorm(name + ".bn", graph_.Convolution(name + ".conv", x, options));
  }

  NodeId Activated(const std::string& name, NodeId x, const Options& options) {
    x = Normalized(name, x, options);
    return model_.version == 1 ? graph_.Relu(name + ".relu", x)
                               : graph_.Activate(name + ".relu6", x, Activation::CLIP, 0, 6);
  }

  NodeId Depthwise(const std::string& block, NodeId x, int64_t stride) {
    const int64_t channels = graph_.Channels(x);
    return Activated(block + ".depthwise", x,
                     {.channels = channels, .window = Padded(3, stride), .groups = channels});
  }

  NodeId SeparableBlocks(NodeId x) {
    int block = 0, before = 64;
    for (const int channels : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
      const std::string name = absl::StrCat("block", ++block);
      x = Depthwise(name, x, std::exchange(before, channels) == channels ? 1 : 2);
      x = Activated(name + ".pointwise", x, {Scaled(channels)});
    }
    return x;
  }

  NodeId InvertedBlocks(NodeId x) {
    constexpr std::array kChannels = {16, 24, 32, 64, 96, 160, 320},
                         kStrides = {1, 2, 2, 2, 1, 2, 1};
    for (int stage = 0, block = 0; stage < std::ssize(kChannels); ++stage) {
      for (int i = 0; i < MobileNet::kBlocksPerStage[stage]; ++i) {
        const std::string name = absl::StrCat("block", ++block);
        const NodeId input = x;
        if (stage > 0 || model_.vendor == Vendor::kGluon)
          x = Activated(name + ".expand", x, {graph_.Channels(x) * (stage == 0 ? 1 : 6)});
        x = Normalized(name + ".project", Depthwise(name, x, i == 0 ? kStrides[stage] : 1),
                       {Scaled(kChannels[stage])});
        if (i > 0) x = graph_.Add(name + ".add", {x, input});
      }
    }
    return x;
  }

  const MobileNet& model_;
  const ModelSize& size_;
  GraphBuilder graph_;
};

}  // namespace

absl::StatusOr<Graph> Build(const MobileNet& model, const ModelSize& size) {
  return Builder(model, size).Build();
}

}  // namespace zooparity
