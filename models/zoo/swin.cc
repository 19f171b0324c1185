#include "models/zoo/swin.h"

#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/zoo/tokens.h"

namespace zooparity {
namespace {

constexpr double kEpsilon = 1e-5;
constexpr int64_t kWindow = 7, kTokens = kWindow * kWindow, kPairs = kTokens * kTokens;
constexpr int64_t kWidthOfHead = 32;
constexpr float kMasked = -100;

// The windows of a square map, which is padded and then rolled up and left by `shift`.
struct Tiling {
  Tiling(int64_t side, bool is_shifted)
      : across((side + kWindow - 1) / kWindow), pixels(across * across * kTokens) {
    const int64_t padded = across * kWindow, shift = is_shifted && across > 1 ? kWindow / 2 : 0;
    if (shift > 0) corners.resize(pixels.size());
    places.resize(side * side);
    for (int64_t place = 0; place < std::ssize(pixels); ++place) {
      const int64_t window = place / kTokens, token = place % kTokens;
      const int64_t y = window / across * kWindow + token / kWindow + shift,
                    x = window % across * kWindow + token % kWindow + shift;
      if (shift > 0) corners[place] = (y < padded ? 0 : 2) + (x < padded ? 0 : 1);
      const bool is_inside = y % padded < side && x % padded < side;
      pixels[place] = is_inside ? y % padded * side + x % padded : kNoSource;
      if (is_inside) places[pixels[place]] = place;
    }
  }

  int64_t across;
  // For each token of each window its pixel, and the other way round.
  Picks pixels, places;
  // With a shift, for each token: along which axes it was rolled round to the map's other edge.
  std::vector<int> corners;
};

// For each pair of a window's tokens: the row of the table that their offset has.
Picks Offsets() {
  Picks rows(kPairs);
  for (int64_t pair = 0; pair < kPairs; ++pair) {
    const int64_t from = pair / kTokens, to = pair % kTokens;
    rows[pair] = (from / kWindow - to / kWindow + kWindow - 1) * (2 * kWindow - 1) +
                 from % kWindow - to % kWindow + kWindow - 1;
  }
  return rows;
}

// Tokens that only the roll has brought together do not attend to each other.
Parameter MaskOf(const Tiling& tiling) {
  std::vector<float> mask(tiling.corners.size() * kTokens);
  for (int64_t i = 0; i < std::ssize(mask); ++i) {
    const int64_t from = i / kTokens, to = i / kPairs * kTokens + i % kTokens;
    mask[i] = tiling.corners[from] == tiling.corners[to] ? 0 : kMasked;
  }
  return {.shape = {1, tiling.across * tiling.across, 1, kPairs},
          .trainable = false,
          .values = std::make_shared<const std::vector<float>>(std::move(mask))};
}

class Builder {
 public:
  explicit Builder(const ModelSize& size) : size_(size), graph_(size.ImageShape()) {}

  absl::StatusOr<Graph> Build(const Swin& model) && {
    NodeId x = Patches(graph_, "stem.conv", GraphBuilder::kImages, model.width, 4);
    if (!graph_.status().ok()) return graph_.status();
    side_ = graph_.shape(x)[2];
    x = graph_.LayerNorm("stem.norm", TokensOf(graph_, "stem.tokens", x), kEpsilon);
    for (int stage = 1; stage <= std::ssize(model.blocks_per_stage); ++stage) {
      const std::string name = absl::StrCat("stage", stage);
      if (stage > 1) x = Merge(name + ".downsample", x);
      for (int block = 1; block <= model.blocks_per_stage[stage - 1]; ++block)
        x = Block(absl::StrCat(name, ".block", block), x, Tiling(side_, block % 2 == 0));
    }
    const Shape maps = {size_.batch, graph_.Channels(x), side_, side_};
    x = MapsOf(graph_, "head.maps", graph_.LayerNorm("head.norm", x, kEpsilon), maps);
    x = graph_.Flatten("head.flatten", graph_.GlobalAveragePool("head.pool", x));
    graph_.Dense("head.dense", graph_.Dropout("head.dropout", x, size_.dropout), size_.classes);
    return std::move(graph_).Finish();
  }

 private:
  // Picks tokens within each sample. So many in a row are then `joined` into one.
  NodeId Pick(const std::string& name, NodeId x, const Picks& picks, int64_t joined = 1) {
    const int64_t batch = size_.batch, width = graph_.Channels(x);
    x = graph_.Reshape(name + "_samples", x, {batch, graph_.shape(x)[0] / batch, width});
    x = graph_.Resample(name, x, {{}, Picking(picks), {}}, "gather");
    return graph_.Reshape(name + "_tokens", x,
                          {batch * std::ssize(picks) / joined, width * joined});
  }

  // Each square of four tokens becomes one, column by column.
  NodeId Merge(const std::string& name, NodeId x) {
    const int64_t side = std::exchange(side_, (side_ + 1) / 2), width = graph_.Channels(x);
    Picks picks(4 * side_ * side_);
    for (int64_t i = 0; i < std::ssize(picks); ++i) {
      const int64_t row = i / 4 / side_ * 2 + i % 2, column = i / 4 % side_ * 2 + i / 2 % 2;
      picks[i] = row < side && column < side ? row * side + column : kNoSource;
    }
    x = graph_.LayerNorm(name + ".norm", Pick(name + ".merge", x, picks, 4), kEpsilon);
    return graph_.Dense(name + ".reduction", x, 2 * width, /*bias=*/false);
  }

  NodeId Biased(const std::string& name, NodeId scores, int64_t heads, const Tiling& tiling) {
    const int64_t offsets = (2 * kWindow - 1) * (2 * kWindow - 1);
    NodeId bias =
        graph_.Resample(name + ".pairs", Learned(graph_, name + ".offsets", {offsets, heads}),
                        {Picking(Offsets()), {}}, "gather");
    bias = graph_.Reshape(name + ".bias", graph_.Transpose(name + ".bias_transpose", bias, {1, 0}),
                          {1, 1, heads, kPairs});
    scores = graph_.Reshape(name + ".by_window", scores,
                            {size_.batch, tiling.across * tiling.across, heads, kPairs});
    scores = graph_.BroadcastAdd(name + ".add_bias", scores, bias);
    if (tiling.corners.empty()) return scores;
    return graph_.BroadcastAdd(name + ".add_mask", scores,
                               graph_.Constant(name + ".mask", MaskOf(tiling)));
  }

  NodeId Block(const std::string& name, NodeId x, const Tiling& tiling) {
    const int64_t heads = graph_.Channels(x) / kWidthOfHead;
    const std::string attention = name + ".attention";
    NodeId y = Pick(name + ".tile", graph_.LayerNorm(name + ".norm1", x, kEpsilon), tiling.pixels);
    y = SelfAttention(graph_, attention, y, kTokens, heads,
                      [&](NodeId scores) { return Biased(attention, scores, heads, tiling); });
    x = graph_.Add(name + ".add1", {x, Pick(name + ".untile", y, tiling.places)});
    return graph_.Add(name + ".add2",
                      {x, Mlp(graph_, name, graph_.LayerNorm(name + ".norm2", x, kEpsilon))});
  }

  const ModelSize& size_;
  GraphBuilder graph_;
  // The height and width of the map that the tokens now make up.
  int64_t side_ = 0;
};

}  // namespace

absl::StatusOr<Graph> Build(const Swin& model, const ModelSize& size) {
  return Builder(size).Build(model);
}

std::string PathOf(const Swin& /*model*/, const ZooLayer& layer, Scheme scheme) {
  const bool timm = scheme == Scheme::kTimm;
  const std::string role = layer.Role();
  if (layer.name == "stem.conv") return timm ? "patch_embed.proj" : "features.0.0";
  if (layer.name == "stem.norm") return timm ? "patch_embed.norm" : "features.0.2";
  if (layer.Has("head")) return role == "norm" ? "norm" : timm ? "head.fc" : "head";
  const int stage = layer.numbers[0] - 1;
  if (layer.Has("downsample")) {
    return timm ? absl::StrCat("layers.", stage, ".downsample.", role)
                : absl::StrCat("features.", 2 * stage, ".", role);
  }
  const std::map<std::string, std::string> paths = {
      {"norm1", "norm1"},
      {"qkv", "attn.qkv"},
      {"offsets", "attn.relative_position_bias_table"},
      {"projection", "attn.proj"},
      {"norm2", "norm2"},
      {"dense1", timm ? "mlp.fc1" : "mlp.0"},
      {"dense2", timm ? "mlp.fc2" : "mlp.3"}};
  return absl::StrCat(
      timm ? absl::StrCat("layers.", stage, ".blocks") : absl::StrCat("features.", 2 * stage + 1),
      ".", layer.numbers[1] - 1, ".", paths.at(role));
}

}  // namespace zooparity
