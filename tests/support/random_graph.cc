#include "tests/support/random_graph.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/str_cat.h"
#include "models/formats/lowering/resizing.h"
#include "models/graph/graph_builder.h"
#include "models/inputs/random_stream.h"
#include "tests/support/attention_layers.h"

namespace zooparity {
namespace {

class Grower {
 public:
  explicit Grower(uint64_t seed)
      : random_(seed, "graph"), graph_({Between(2, 4), 3, Between(5, 12), Between(5, 12)}) {}

  Graph Grow(bool has_recent_kinds) && {
    using Layer = NodeId (Grower::*)(NodeId);
    constexpr std::array<Layer, 10> kLayers = {
        &Grower::Convolve, &Grower::Convolve,  &Grower::Activate, &Grower::Activate,
        &Grower::Pool,     &Grower::Normalize, &Grower::Gate,     &Grower::Branch,
        &Grower::Move,     &Grower::Attend};
    constexpr std::array<Layer, 5> kRecent = {&Grower::NormalizeSamples, &Grower::AttendByHead,
                                              &Grower::Enlarge, &Grower::Compute,
                                              &Grower::SlideInDepth};
    NodeId x = Convolve(GraphBuilder::kImages);
    for (int64_t layers = Between(3, 6); layers > 0; --layers) {
      x = has_recent_kinds && Maybe() ? (this->*kRecent[Between(0, kRecent.size() - 1)])(x)
                                      : (this->*kLayers[Between(0, kLayers.size() - 1)])(x);
    }
    const NodeId rows = graph_.Flatten(Name(), x);
    const NodeId logits = graph_.Dense(Name(), rows, 5);
    if (Between(0, 1) == 0) return std::move(graph_).Finish().value();
    return std::move(graph_)
        .Finish({{"map", x, graph_.shape(x)}, {"logits", logits, graph_.shape(logits)}})
        .value();
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return random_.NextBetween(static_cast<int>(low), static_cast<int>(high));
  }
  bool Maybe() { return Between(0, 1) == 1; }
  std::string Name() { return absl::StrCat("layer", ++layers_); }

  Slide SlideFor(int64_t length, bool is_pooling) {
    for (;;) {
      Slide slide{Between(1, 4), Between(1, 2), Between(0, 2), Between(0, 3) == 0 ? 2 : 1};
      slide.extra_end_padding = Between(0, 2) == 0 ? Between(-slide.padding, 1) : 0;
      slide.round_up = is_pooling && Maybe();
      const bool fits = length + slide.padding + slide.end_padding() >= slide.span();
      if (fits && slide.OutputLength(length) >= 2 && !slide.HasEmptyWindow(length)) return slide;
    }
  }

  Slides WindowFor(NodeId x, bool is_pooling) {
    return {SlideFor(graph_.shape(x)[2], is_pooling), SlideFor(graph_.shape(x)[3], is_pooling)};
  }

  // Never fewer than 16 channels into a strided 1x1 window, where oneDNN has a known fault.
  NodeId Convolve(NodeId x) {
    const int64_t channels = graph_.Channels(x), groups = Between(0, 2) == 0             ? channels
                                                          : channels % 2 == 0 && Maybe() ? 2
                                                                                         : 1;
    Slides window = WindowFor(x, /*is_pooling=*/false);
    if (window.taps() == 1) window = {};
    const int64_t outputs = groups * Between(groups == 1 ? 2 : 1, groups > 2 ? 2 : 18);
    const bool bias = Maybe();
    return graph_.Convolution(Name(), x, {outputs, window, bias, GraphBuilder::Fan::kIn, groups});
  }

  NodeId Activate(NodeId x) {
    const auto function =
        static_cast<Activation::Function>(Between(Activation::CLIP, Activation::HARD_SWISH));
    return graph_.Activate(Name(), x, function, function == Activation::CLIP ? -1.5 : 0.2, 0.5);
  }

  NodeId Pool(NodeId x) {
    const Slides window = WindowFor(x, /*is_pooling=*/true);
    const int64_t kind = Between(0, 2);
    return kind == 0 ? graph_.MaxPool(Name(), x, window)
                     : graph_.AveragePool(Name(), x, window, kind == 1);
  }

  NodeId Normalize(NodeId x) {
    if (Maybe()) return graph_.BatchNorm(Name(), x);
    const int64_t size = 2 * Between(0, 3) + 1;
    return graph_.Normalize(Name(), x, {size, 0.3, 0.75, 1.5});
  }

  NodeId Gate(NodeId x) {
    Shape shape = graph_.shape(x);
    for (int64_t& length : shape) length = Maybe() ? length : 1;
    const NodeId constant =
        graph_.Constant(Name(), {.shape = shape, .initializer = {Initializer::Kind::kNormal, 1}});
    if (Maybe()) return graph_.BroadcastAdd(Name(), x, constant);
    const NodeId pooled = graph_.GlobalAveragePool(Name(), x),
                 gate = graph_.Activate(Name(), pooled, Activation::SIGMOID);
    const NodeId gated = graph_.Multiply(Name(), x, gate);
    return graph_.Multiply(Name(), gated, constant);
  }

  NodeId Branch(NodeId x) {
    const NodeId other = Activate(x);
    if (Maybe()) return graph_.Add(Name(), {x, other, x}, {0.5, -1, 1});
    const NodeId joined = graph_.Concat(Name(), {other, x});
    const int64_t channels = std::min(graph_.Channels(x) + 1, graph_.Channels(joined) - 1);
    return graph_.Slice(Name(), joined, 1, channels);
  }

  NodeId Move(NodeId x) {
    const Shape shape = graph_.shape(x);
    const int64_t length = Maybe() ? 2 * shape[2] : Between(2, 12), before = Between(0, 3),
                  after = Between(0, 2);
    Resizing resizing{.mode = Maybe() ? "linear" : "nearest",
                      .from = shape[2],
                      .to = length,
                      .numerator = static_cast<double>(length),
                      .denominator = static_cast<double>(shape[2])};
    const AxisMap columns =
        Maybe() ? AxisMap()
                : Picking(Padding(shape[3], before, after, static_cast<Border>(Between(0, 3))));
    const NodeId moved = graph_.Resample(Name(), x, {{}, {}, resizing.Map(), columns}, "resize");
    return Maybe() ? moved : graph_.Transpose(Name(), moved, {0, 1, 3, 2});
  }

  NodeId Attend(NodeId x) {
    const Shape shape = graph_.shape(x);
    const NodeId rows = graph_.Reshape(Name(), x, {shape[0], shape[1], shape[2] * shape[3]});
    const NodeId columns = graph_.Transpose(Name(), rows, {0, 2, 1}),
                 scores = graph_.MatrixProduct(Name(), rows, columns);
    const NodeId scaled =
        graph_.Add(Name(), {scores}, {1 / static_cast<double>(shape[2] * shape[3])});
    const NodeId shares = graph_.Softmax(Name(), scaled),
                 mixed = graph_.MatrixProduct(Name(), shares, rows);
    return graph_.Reshape(Name(), mixed, shape);
  }

  NodeId NormalizeSamples(NodeId x) {
    constexpr double kEpsilon = 1e-5;
    const Nchw in(graph_.shape(x));
    const int64_t kind = Between(0, 2), groups = Maybe() ? in.c : 1;
    NodeId y = graph_.Reshape(Name(), x,
                              kind == 0 ? Shape{in.n, groups, in.c / groups, in.pixels()}
                                        : Shape{in.n * in.h, in.c * in.w});
    y = kind == 0   ? graph_.GroupNorm(Name(), y, kEpsilon)
        : kind == 1 ? graph_.LayerNorm(Name(), y, kEpsilon)
                    : graph_.RmsNorm(Name(), y, kEpsilon);
    return graph_.Reshape(Name(), y, in.axes());
  }

  NodeId AttendByHead(NodeId x) {
    const bool is_masked = Maybe();
    if (Maybe()) return SpeltOutAttention(graph_, Name(), x, is_masked);
    const Nchw in(graph_.shape(x));
    const NodeId key = Activate(x);
    std::optional<NodeId> mask;
    if (is_masked) mask = graph_.Constant(Name(), MaskOf({in.n, 1, 1, in.h}));
    return graph_.Attention(Name(), x, key, x, 1 / static_cast<double>(in.w), mask);
  }

  NodeId Enlarge(NodeId x) {
    const Nchw in(graph_.shape(x));
    const Slide rows{Between(2, 4), in.h < 8 ? 2 : 1, Between(0, 1)}, columns{3, 1, 1};
    const int64_t channels = Between(2, 18),
                  height = (in.h - 1) * rows.stride + rows.size - 2 * rows.padding;
    if (height < 2) return x;
    const bool bias = Maybe();
    return graph_.TransposedConvolution(Name(), x, {channels, {rows, columns}, bias},
                                        {height, in.w});
  }

  NodeId Compute(NodeId x) {
    constexpr std::array kFormulas = {"x0 x1 x1 * 1 + /", "x0 x1 max", "x0 abs 1 + log x1 erf *"};
    const char* const formula = kFormulas[Between(0, kFormulas.size() - 1)];
    const NodeId other = Activate(x);
    return graph_.Compute(Name(), formula, {x, other}, "formula");
  }

  // Some of the channels become the depth.
  NodeId SlideInDepth(NodeId x) {
    const Nchw in(graph_.shape(x));
    const int64_t channels = in.c % 2 == 0 && in.c > 2 ? 2 : 1;
    Slides window = WindowFor(x, /*is_pooling=*/false);
    window.depth = {3, Between(1, 2), 1};
    NodeId y = graph_.Reshape(Name(), x, {in.n, channels, in.c / channels, in.h, in.w});
    const int64_t kind = Between(0, 3), outputs = Between(1, 3);
    y = kind == 0 ? graph_.MaxPool(Name(), y, window)
        : kind == 1
            ? graph_.AveragePool(Name(), y, window)
            : graph_.Convolution(Name(), y, {outputs, window, kind == 2, GraphBuilder::Fan::kIn});
    const Shape out = graph_.shape(y);
    return graph_.Reshape(Name(), y, {out[0], out[1] * out[2], out[3], out[4]});
  }

  RandomStream random_;
  GraphBuilder graph_;
  int layers_ = 0;
};

}  // namespace

Graph RandomGraph(uint64_t seed, bool has_recent_kinds) {
  return Grower(seed).Grow(has_recent_kinds);
}

}  // namespace zooparity
