#include "server/workflows/sweep/drawn_layers.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/resizing.h"
#include "models/graph/graph_builder.h"
#include "models/inputs/random_stream.h"
#include "server/engine/plan/job.h"
#include "server/engine/request/request.h"
#include "server/workflows/sweep/operations.h"

namespace zooparity {
namespace {

constexpr int64_t kMostElements = 400'000;
constexpr int64_t kMostProducts = 4'000'000;
// The prefix of the names of the layers that are under test.
constexpr const char* kDrawn = "drawn";

using enum LayerFamily;

class Dice {
 public:
  Dice(uint64_t seed, const std::string& name) : random_(seed, name) {}

  int64_t Between(int64_t low, int64_t high) {
    return random_.NextBetween(static_cast<int>(low), static_cast<int>(high));
  }
  template <typename Choice>
  Choice OneOf(std::initializer_list<Choice> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  // Fewer than a vector holds, whole vectors, one off those, or any.
  int64_t Channels() {
    const int64_t whole = 8 * Between(1, 8);
    return OneOf({Between(1, 4), Between(1, 15), whole, whole + OneOf({-1, 1}), Between(1, 100)});
  }
  Shape Images() {
    const int64_t height = Length();
    return {OneOf<int64_t>({1, 2, 3, Between(4, 9), Between(10, 33)}), Channels(), height,
            OneOf({height, Length()})};
  }
  Shape Volumes() {
    const auto length = [&] { return OneOf({Between(1, 3), Between(1, 8), Between(1, 20)}); };
    const int64_t height = length();
    return {OneOf({1, 2, 3}), Channels(), length(), height, OneOf({height, length()})};
  }
  // Within a tile of flash attention, whole tiles, or one off those.
  int64_t Positions() { return OneOf({Length(), Length(), 64 * Between(1, 3) + Between(-1, 1)}); }
  int64_t Features() { return OneOf({8 * Between(1, 16), 32 * Between(1, 2), Between(1, 40)}); }

 private:
  int64_t Length() {
    return OneOf({Between(1, 4), Between(1, 16), 2 * Between(1, 16), Between(1, 60)});
  }

  RandomStream random_;
};

class Drawing {
 public:
  // `sizes` must outlive it.
  Drawing(const Dice& form, Dice& sizes, LayerFamily family, bool is_fused)
      : form_(form),
        sizes_(sizes),
        family_(family),
        is_fused_(is_fused),
        x_(family == kVolumes ? sizes.Volumes() : sizes.Images()),
        graph_(x_) {
    // Something before the layer has to learn, or no gradient would pass through it.
    input_ = graph_.BroadcastAdd("shifted", GraphBuilder::kImages,
                                 Parameter("shift", Shape(x_.size(), 1)));
  }

  // Empty if the sizes that were drawn are too large, or do not fit together.
  std::optional<Graph> Draw() && {
    const NodeId y = (this->*DrawKind())();
    if (!graph_.status().ok() || products_ > kMostProducts) return std::nullopt;
    const Shape shape = graph_.shape(y);
    if (std::max(ElementCount(x_), ElementCount(shape)) > kMostElements) return std::nullopt;
    absl::StatusOr<Graph> graph = std::move(graph_).Finish({{"y", y, shape}});
    return graph.ok() ? std::optional(*std::move(graph)) : std::nullopt;
  }

 private:
  using Layer = NodeId (Drawing::*)();

  Layer DrawKind() {
    if (family_ == kAttention) return &Drawing::Attend;
    if (family_ == kPoolings) return &Drawing::Pool;
    if (family_ == kNorms) return OneIn(5) ? &Drawing::NormalizeBatch : &Drawing::NormalizeSamples;
    if (family_ == kConvolutions)
      return OneIn(5) ? &Drawing::ConvolveTransposed : &Drawing::Convolve;
    if (family_ == kVolumes)
      return OneOf(
          {&Drawing::Convolve, &Drawing::Convolve, &Drawing::ConvolveTransposed, &Drawing::Pool});
    if (family_ == kTransformers) {
      return OneOf({&Drawing::Attend, &Drawing::Attend, &Drawing::Attend,
                    &Drawing::NormalizeSamples, &Drawing::NormalizeSamples,
                    &Drawing::NormalizeSamples, &Drawing::ConvolveTransposed, &Drawing::Compute});
    }
    return OneOf({&Drawing::Convolve, &Drawing::Convolve, &Drawing::Convolve, &Drawing::Convolve,
                  &Drawing::Convolve, &Drawing::Convolve, &Drawing::Pool, &Drawing::Pool,
                  &Drawing::Normalize, &Drawing::Multiply, &Drawing::Map, &Drawing::Move});
  }

  int64_t Between(int64_t low, int64_t high) { return form_.Between(low, high); }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename Choice>
  Choice OneOf(std::initializer_list<Choice> choices) {
    return form_.OneOf(choices);
  }

  Slide DrawSlide(bool is_pooling) {
    Slide slide{.size = OneOf<int64_t>({1, 1, 2, 3, 3, Between(4, 7)})};
    slide.stride = OneOf<int64_t>({1, 1, 2, 2, Between(3, 5)});
    if (slide.size > 1 && OneIn(4)) slide.dilation = Between(2, 4);
    // A convolution's window may hold nothing but padding.
    const int64_t most = is_pooling || !OneIn(8) ? slide.span() - 1 : slide.span() + 1;
    slide.padding = OneOf<int64_t>({0, slide.span() / 2, Between(0, most)});
    if (OneIn(4)) slide.extra_end_padding = Between(0, most) - slide.padding;
    slide.round_up = is_pooling && OneIn(4);
    return slide;
  }
  // A library's fastest kernels take few kinds of window, so half are as networks have them.
  Slides DrawWindow(bool is_pooling) {
    Slides window = DrawFlatWindow(is_pooling);
    if (x_.size() == 5)
      window.depth = OneIn(2) ? window.rows : OneIn(2) ? Slide() : DrawSlide(is_pooling);
    return window;
  }
  Slides DrawFlatWindow(bool is_pooling) {
    if (OneIn(2)) {
      const int64_t size = OneOf({1, 1, 3, 3, 2, 5, 7});
      return Slides::Square({size, OneOf({1, 2}), OneIn(2) ? size / 2 : 0});
    }
    const Slide rows = DrawSlide(is_pooling);
    return {rows, OneIn(3) ? DrawSlide(is_pooling) : rows};
  }

  NodeId Parameter(const std::string& name, const Shape& shape) {
    return graph_.Constant(name, {.shape = shape});
  }
  std::string Name() { return absl::StrCat(kDrawn, graph_.size() - 2); }

  NodeId Activate(NodeId x) {
    if (OneIn(3)) return graph_.Relu(Name(), x);
    const auto function =
        static_cast<Activation::Function>(Between(Activation::CLIP, Activation::HARD_SWISH));
    return graph_.Activate(Name(), x, function, function == Activation::CLIP ? -1.5 : 0.2, 0.5);
  }

  NodeId Convolve() {
    const int64_t groups = OneOf<int64_t>({1, 1, 1, 1, x_[1], std::gcd(x_[1], Between(2, 8))});
    const int64_t outputs =
        groups == 1 ? sizes_.Channels() : groups * OneOf<int64_t>({1, 1, 2, Between(1, 17)});
    const Slides window = DrawWindow(/*is_pooling=*/false);
    NodeId y = graph_.Convolution(
        Name(), input_,
        {.channels = outputs, .window = window, .bias = OneIn(2), .groups = groups});
    if (!graph_.status().ok()) return y;
    const Shape shape = graph_.shape(y);
    products_ = std::max(ElementCount(shape), ElementCount(x_) / x_[1] * outputs) * window.taps() *
                x_[1] / groups;
    if (!is_fused_) return y;
    if (OneIn(2)) y = graph_.Add("sum", {y, Parameter("addend", shape)});
    return OneIn(2) ? y : Activate(y);
  }

  NodeId ConvolveTransposed() {
    const int64_t groups = OneOf<int64_t>({1, 1, 1, x_[1], std::gcd(x_[1], Between(2, 8))});
    const int64_t outputs = groups == 1 ? sizes_.Channels() : groups * OneOf<int64_t>({1, 2, 3});
    const Slides window = DrawWindow(/*is_pooling=*/false);
    const auto length = [&](const Slide& slide, int64_t input) {
      const int64_t least =
          (input - 1) * slide.stride + slide.span() - slide.padding - slide.end_padding();
      return std::max<int64_t>(1, least + (OneIn(2) ? 0 : Between(0, slide.stride - 1)));
    };
    products_ = ElementCount(x_) * outputs / groups * window.taps();
    Shape output;
    for (const Slide& slide : window.Along(x_))
      output.push_back(length(slide, x_[2 + output.size()]));
    return graph_.TransposedConvolution(
        Name(), input_, {.channels = outputs, .window = window, .bias = OneIn(2), .groups = groups},
        output);
  }

  NodeId NormalizeSamples() {
    constexpr double kEpsilon = 1e-5;
    if (!OneIn(3)) {
      const int64_t width = x_[1] * OneOf<int64_t>({1, x_[3]});
      const NodeId rows = graph_.Reshape("rows", input_, {ElementCount(x_) / width, width});
      return OneIn(2) ? graph_.LayerNorm(Name(), rows, kEpsilon)
                      : graph_.RmsNorm(Name(), rows, kEpsilon);
    }
    const int64_t groups = OneOf<int64_t>({1, x_[1], std::gcd(x_[1], Between(2, 32))});
    const NodeId parts =
        graph_.Reshape("parts", input_, {x_[0], groups, x_[1] / groups, x_[2] * x_[3]});
    return graph_.GroupNorm(Name(), parts, kEpsilon);
  }

  NodeId Attend() {
    const int64_t samples = sizes_.Between(1, 3), heads = sizes_.OneOf({1, 2, 3, 12}),
                  queries = sizes_.Positions(), keys = OneIn(2) ? queries : sizes_.Positions(),
                  features = sizes_.Features(), values = OneIn(4) ? sizes_.Features() : features;
    products_ = samples * heads * queries * keys * std::max(features, values);
    std::optional<NodeId> mask;
    if (OneIn(2)) {
      mask = graph_.Constant("mask", {.shape = {OneIn(2) ? samples : 1, OneIn(3) ? heads : 1,
                                                OneIn(3) ? 1 : queries, keys},
                                      .trainable = false});
    }
    const NodeId query = Parameter("query", {samples, heads, queries, features}),
                 key = Parameter("key", {samples, heads, keys, features}),
                 value = Parameter("value", {samples, heads, keys, values});
    return graph_.Attention(Name(), query, key, value, 1 / std::sqrt(static_cast<double>(features)),
                            mask);
  }

  // Those for which a library has a kernel, and which take any input.
  NodeId Compute() {
    if (OneIn(2)) return graph_.Compute(Name(), OneOf({"x0 exp", "x0 abs"}), {input_}, "formula");
    const NodeId other = Parameter("other", x_);
    return graph_.Compute(Name(), OneOf({"x0 x1 /", "x0 x1 max", "x0 x1 min"}), {input_, other},
                          "formula");
  }

  NodeId Pool() {
    const Slides window = DrawWindow(/*is_pooling=*/true);
    products_ = ElementCount(x_) * window.taps();
    return OneIn(2) ? graph_.MaxPool(Name(), input_, window)
                    : graph_.AveragePool(Name(), input_, window, OneIn(2));
  }

  NodeId Normalize() {
    if (OneIn(3)) return graph_.Softmax(Name(), input_, OneIn(2));
    if (OneIn(3))
      return graph_.Normalize(Name(), input_,
                              {2 * Between(0, 4) + 1, 0.3, OneOf({0.75, 0.5}), 1.5});
    return NormalizeBatch();
  }

  NodeId NormalizeBatch() {
    const NodeId y = graph_.BatchNorm(Name(), input_);
    return OneIn(2) ? y : graph_.Relu(Name(), y);
  }

  NodeId Multiply() {
    const int64_t outputs = sizes_.Channels();
    products_ = ElementCount(x_) * outputs;
    if (OneIn(2)) {
      const NodeId rows = graph_.Reshape("rows", input_, {x_[0] * x_[2], x_[1] * x_[3]});
      return graph_.Dense(Name(), rows, outputs, OneIn(2));
    }
    const NodeId a = graph_.Reshape("a", input_, {x_[0], x_[2] * x_[3], x_[1]});
    const NodeId b = Parameter("b", {x_[0], x_[1], outputs});
    return graph_.MatrixProduct(Name(), a, b);
  }

  NodeId Map() {
    if (OneIn(2)) return Activate(input_);
    Shape shape = x_;
    for (int64_t& length : shape) length = OneIn(2) ? length : 1;
    const NodeId operand = Parameter("operand", shape);
    return OneIn(2) ? graph_.Multiply(Name(), input_, operand)
                    : graph_.BroadcastAdd(Name(), input_, operand);
  }

  NodeId Move() {
    if (OneIn(2)) {
      const NodeId other = Parameter("other", {x_[0], sizes_.Channels(), x_[2], x_[3]});
      return graph_.Concat(Name(), {input_, other});
    }
    std::vector<AxisMap> maps(2);
    const char* const mode = OneOf({"linear", "nearest"});
    for (const int64_t length : {x_[2], x_[3]}) {
      const int64_t factor = OneOf({1, 2, 4});
      maps.push_back(Resizing{.mode = mode,
                              .from = length,
                              .to = length * factor,
                              .numerator = static_cast<double>(factor)}
                         .Map());
    }
    return graph_.Resample(Name(), input_, maps, "resize");
  }

  Dice form_;
  Dice& sizes_;
  const LayerFamily family_;
  const bool is_fused_;
  const Shape x_;
  GraphBuilder graph_;
  NodeId input_ = 0;
  int64_t products_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<LayerFamily>> FamiliesOf(const std::vector<std::string>& kinds) {
  if (kinds.empty()) return std::vector{kImages, kImages, kVolumes, kImages, kTransformers};
  const std::map<std::string, LayerFamily> known = {{"convolution", kConvolutions},
                                                    {"pooling", kPoolings},
                                                    {"norm", kNorms},
                                                    {"attention", kAttention},
                                                    {"3d", kVolumes}};
  std::vector<LayerFamily> families;
  for (const std::string& kind : kinds) {
    if (!known.contains(kind))
      return Refusal("--kind must be convolution, pooling, norm, attention or 3d, not '", kind,
                     "'");
    families.push_back(known.at(kind));
  }
  return families;
}

absl::StatusOr<std::vector<Program>> DrawLayer(const std::vector<LayerFamily>& turns, uint64_t seed,
                                               int number, int variation, const SideSpec& side) {
  constexpr int kMostTries = 50;
  Dice form(seed, absl::StrCat("form/", number)),
      sizes(seed, absl::StrCat("sizes/", number, "/", variation));
  v1::Comparison request = WithDefaults({});
  // Inference has kernels of its own, for batch norm and for fused convolutions.
  if (form.Between(1, 4) == 1) request.set_mode(v1::MODE_INFERENCE);
  for (int tries = 0; tries < kMostTries; ++tries) {
    const std::optional<Graph> graph =
        Drawing(form, sizes, turns[number % turns.size()],
                side.options.contains("fuse") && side.options.at("fuse") == "on")
            .Draw();
    if (!graph) continue;
    const absl::StatusOr<Program> step = CompileFor(side, *graph, request);
    // Batch norm needs more than one value.
    if (absl::IsInvalidArgument(step.status())) continue;
    RETURN_IF_ERROR(step.status());
    std::vector<Program> passes = DistinctOperations(*step);
    std::erase_if(passes, [](const Program& excerpt) {
      const Operation& operation = SubjectOf(excerpt);
      return (!operation.layer().starts_with(kDrawn) && operation.fused_layers().empty()) ||
             PhaseOf(excerpt, operation) == v1::PHASE_UPDATE || operation.opcode() == CAST;
    });
    return passes;
  }
  return std::vector<Program>();
}

}  // namespace zooparity
