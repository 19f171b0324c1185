#include "models/graph/graph_builder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/program/formula.h"

namespace zooparity {
namespace {

constexpr double kBatchNormEpsilon = 1e-5;

// PyTorch's default for a dense layer's weights, and for every bias.
Initializer UniformForFanIn(double fan_in) {
  return {Initializer::Kind::kUniform, 1 / std::sqrt(fan_in)};
}

bool IsPadded(const Slide& slide) { return slide.padding + slide.end_padding() > 0; }

// The lengths that a window slides along: the depth too, if there is one.
Shape LengthsOf(const Shape& images) {
  const std::array<int64_t, 3> volume = Nchw(images).volume();
  return {volume.begin() + (images.size() == 5 ? 0 : 1), volume.end()};
}

Shape FiltersOf(int64_t outputs, int64_t inputs, const Slides& window, const Shape& images) {
  Shape shape = {outputs, inputs};
  for (const Slide& slide : window.Along(images)) shape.push_back(slide.size);
  return shape;
}

bool Overhangs(const Slides& window, const Shape& images) {
  const auto fits = [](const Slide& slide, int64_t length) {
    return slide.EndReach(length) <= slide.end_padding();
  };
  return !std::ranges::equal(window.Along(images), LengthsOf(images), fits);
}

}  // namespace

GraphBuilder::GraphBuilder(const Shape& images) { Input("data", images); }

NodeId GraphBuilder::Input(const std::string& name, const Shape& shape) {
  return Append({.name = name, .opcode = OPCODE_UNSPECIFIED, .shape = shape});
}

NodeId GraphBuilder::Constant(const std::string& name, Parameter value) {
  value.name = "value";
  return Append(
      {.name = name, .opcode = OPCODE_UNSPECIFIED, .shape = value.shape, .parameters = {value}});
}

NodeId GraphBuilder::Convolution(const std::string& name, NodeId input,
                                 const ConvolutionOptions& options) {
  const Slides& window = options.window;
  const int64_t groups = options.groups;
  if (groups < 1 || options.channels < 1 || Channels(input) % groups != 0 ||
      options.channels % groups != 0) {
    Refuse(name, absl::StrCat("cannot divide ", Channels(input), " input and ", options.channels,
                              " output channels into ", groups, " groups"));
  }
  Node node = Windowed(name, CONVOLUTION, input, window);
  if (!status_.ok()) return Append(std::move(node));
  node.shape[1] = options.channels;
  if (groups > 1) node.attributes.set_groups(groups);
  const int64_t channels_in_group = Channels(input) / groups;
  const auto taps = static_cast<double>(window.taps());
  const double fan_in = static_cast<double>(channels_in_group) * taps;
  const double fan =
      options.fan == Fan::kIn ? fan_in : static_cast<double>(options.channels) * taps;
  node.parameters.push_back({"weight",
                             FiltersOf(options.channels, channels_in_group, window, node.shape),
                             {Initializer::Kind::kNormal, std::sqrt(2 / fan)}});
  if (options.bias) {
    node.parameters.push_back({"bias", {options.channels}, UniformForFanIn(fan_in)});
  }
  return Append(std::move(node));
}

NodeId GraphBuilder::TransposedConvolution(const std::string& name, NodeId input,
                                           const ConvolutionOptions& options, const Shape& output) {
  const Nchw x(shape(input));
  Node node{name, TRANSPOSED_CONVOLUTION, {input}, {x.n, options.channels}};
  node.shape.insert(node.shape.end(), output.begin(), output.end());
  Shape reached;
  if (options.window.IsSound()) {
    for (const Slide& slide : options.window.Along(node.shape))
      reached.push_back(slide.OutputLength(output[reached.size()]));
  }
  if (options.groups < 1 || x.c % options.groups != 0 || options.channels % options.groups != 0) {
    Refuse(name, absl::StrCat("cannot divide its channels into ", options.groups, " groups"));
  } else if (reached != LengthsOf(shape(input))) {
    Refuse(name, absl::StrCat("has a window and padding that cannot make ", ShapeName(output),
                              " of ", ShapeName(LengthsOf(shape(input)))));
  }
  if (!status_.ok()) return Append(std::move(node));
  *node.attributes.mutable_window() = options.window.ToWindow();
  if (options.groups > 1) node.attributes.set_groups(options.groups);
  const int64_t channels_in_group = options.channels / options.groups;
  const Initializer initializer = UniformForFanIn(static_cast<double>(channels_in_group) *
                                                  static_cast<double>(options.window.taps()));
  node.parameters.push_back(
      {"weight", FiltersOf(x.c, channels_in_group, options.window, node.shape), initializer});
  if (options.bias) node.parameters.push_back({"bias", {options.channels}, initializer});
  return Append(std::move(node));
}

NodeId GraphBuilder::Dense(const std::string& name, NodeId input, int64_t features, bool bias) {
  if (shape(input).size() != 2) Refuse(name, "needs a flattened input");
  const Initializer initializer = UniformForFanIn(static_cast<double>(Channels(input)));
  Node node{name, DENSE, {input}, {shape(input)[0], features}};
  node.parameters.push_back({"weight", {features, Channels(input)}, initializer});
  if (bias) node.parameters.push_back({"bias", {features}, initializer});
  return Append(std::move(node));
}

NodeId GraphBuilder::BatchNorm(const std::string& name, NodeId input, bool trainable) {
  Node node{name, BATCH_NORM_TRAINING, {input}, shape(input)};
  node.attributes.set_epsilon(kBatchNormEpsilon);
  const Shape channels = {Channels(input)};
  node.parameters = {{"gamma", channels, {.value = 1}, trainable},
                     {"beta", channels, {.value = 0}, trainable},
                     {"running_mean", channels, {.value = 0}, false},
                     {"running_variance", channels, {.value = 1}, false}};
  return Append(std::move(node));
}

NodeId GraphBuilder::LayerNorm(const std::string& name, NodeId input, double epsilon) {
  if (shape(input).size() != 2) Refuse(name, "needs a matrix");
  return Norm(name, LAYER_NORM, input, {1, Channels(input)}, epsilon);
}

NodeId GraphBuilder::RmsNorm(const std::string& name, NodeId input, double epsilon) {
  if (shape(input).size() != 2) Refuse(name, "needs a matrix");
  const NodeId norm = Norm(name, RMS_NORM, input, {1, Channels(input)}, epsilon);
  node(norm).parameters.pop_back();
  return norm;
}

NodeId GraphBuilder::GroupNorm(const std::string& name, NodeId input, double epsilon) {
  if (shape(input).size() != 4) Refuse(name, "needs four axes");
  return Norm(name, GROUP_NORM, input, {1, Channels(input), Nchw(shape(input)).h, 1}, epsilon);
}

NodeId GraphBuilder::Norm(const std::string& name, Opcode opcode, NodeId input, const Shape& affine,
                          double epsilon) {
  Node node{name, opcode, {input}, shape(input)};
  node.attributes.set_epsilon(epsilon);
  node.parameters = {{"gamma", affine, {.value = 1}}, {"beta", affine, {.value = 0}}};
  return Append(std::move(node));
}

NodeId GraphBuilder::Embedding(const std::string& name, NodeId indices, int64_t rows,
                               int64_t features) {
  if (shape(indices).size() != 1) Refuse(name, "needs a vector of indices");
  Node node{name, EMBEDDING, {indices}, {shape(indices)[0], features}};
  node.parameters.push_back({"weight", {rows, features}, {Initializer::Kind::kNormal, 1}});
  return Append(std::move(node));
}

NodeId GraphBuilder::Compute(const std::string& name, const std::string& formula,
                             const std::vector<NodeId>& inputs, const std::string& family) {
  Node node{.name = name,
            .opcode = FORMULA,
            .inputs = inputs,
            .shape = shape(inputs.front()),
            .family = family};
  node.attributes.set_formula(formula);
  const auto has_its_shape = [&](NodeId input) { return shape(input) == node.shape; };
  if (!ParseFormula(formula, static_cast<int>(inputs.size())).ok() ||
      !std::ranges::all_of(inputs, has_its_shape))
    Refuse(name, "has a malformed formula, or inputs of several shapes");
  return Append(std::move(node));
}

NodeId GraphBuilder::Apply(const std::string& name, Opcode opcode, NodeId input,
                           Attributes attributes) {
  return Append({name, opcode, {input}, shape(input), std::move(attributes)});
}

NodeId GraphBuilder::Activate(const std::string& name, NodeId input, Activation::Function function,
                              double alpha, double beta) {
  Node node{name, ACTIVATION, {input}, shape(input)};
  Activation& activation = *node.attributes.mutable_activation();
  activation.set_function(function);
  activation.set_alpha(alpha);
  activation.set_beta(beta);
  return Append(std::move(node));
}

NodeId GraphBuilder::Softmax(const std::string& name, NodeId input, bool logarithm) {
  return Apply(name, logarithm ? LOG_SOFTMAX : SOFTMAX, input);
}

NodeId GraphBuilder::Normalize(const std::string& name, NodeId input, const LrnOptions& options) {
  Node node{name, LRN, {input}, shape(input)};
  Lrn& lrn = *node.attributes.mutable_lrn();
  lrn.set_size(options.size);
  lrn.set_alpha(options.alpha);
  lrn.set_beta(options.beta);
  lrn.set_bias(options.bias);
  if (!IsSound(lrn))
    Refuse(name, "needs an odd size, a positive bias and beta, and no negative alpha");
  return Append(std::move(node));
}

NodeId GraphBuilder::Dropout(const std::string& name, NodeId input, double share) {
  if (share == 0) return input;
  return Append({.name = name,
                 .opcode = MULTIPLY,
                 .inputs = {input},
                 .shape = shape(input),
                 .dropped = share});
}

NodeId GraphBuilder::MaxPool(const std::string& name, NodeId input, const Slides& window) {
  return Pool(name, MAX_POOL, input, window);
}

NodeId GraphBuilder::AveragePool(const std::string& name, NodeId input, const Slides& window,
                                 bool exclude_padding) {
  Windowed(name, AVERAGE_POOL, input, window);
  // Libraries count all that lies outside their input, or none of it. Where that will not do, the
  // padding is made a part of the input.
  if (status_.ok() && !exclude_padding &&
      (Overhangs(window, shape(input)) || window.HasEmptyWindow(Nchw(shape(input))))) {
    std::vector<Slide> bare = window.Along(shape(input));
    std::vector<AxisMap> maps(2);
    for (Slide& slide : bare) {
      const int64_t length = shape(input)[maps.size()], reach = slide.EndReach(length);
      const int64_t counted = std::min(reach, slide.end_padding());
      maps.push_back(Picking(Padding(length, slide.padding, counted, Border::kZero)));
      slide = {slide.size, slide.stride, 0, slide.dilation, reach - counted};
    }
    if (std::ranges::any_of(window.all(), IsPadded))
      input = Resample(name + "/pad", input, maps, "pad");
    return AveragePool(name, input, Slides::Of(bare), /*exclude_padding=*/true);
  }
  const NodeId pool = Pool(name, AVERAGE_POOL, input, window);
  node(pool).attributes.set_exclude_padding(exclude_padding);
  return pool;
}

NodeId GraphBuilder::GlobalAveragePool(const std::string& name, NodeId input) {
  const auto [depth, height, width] = Nchw(shape(input)).volume();
  return AveragePool(name, input, {{.size = height}, {.size = width}, {.size = depth}});
}

NodeId GraphBuilder::Add(const std::string& name, const std::vector<NodeId>& inputs,
                         std::vector<double> coefficients) {
  const Shape& first = shape(inputs.front());
  for (const NodeId input : inputs) {
    if (shape(input) == first) continue;
    Refuse(name, absl::StrCat("adds ", ShapeName(shape(input)), " to ", ShapeName(first)));
  }
  Node node{name, WEIGHTED_SUM, inputs, first};
  coefficients.resize(inputs.size(), 1);
  node.attributes.mutable_coefficients()->Assign(coefficients.begin(), coefficients.end());
  return Append(std::move(node));
}

NodeId GraphBuilder::BroadcastAdd(const std::string& name, NodeId input, NodeId term) {
  return Broadcast(name, BROADCAST_ADD, input, term);
}

NodeId GraphBuilder::Multiply(const std::string& name, NodeId input, NodeId factor) {
  return Broadcast(name, MULTIPLY, input, factor);
}

NodeId GraphBuilder::MatrixProduct(const std::string& name, NodeId a, NodeId b) {
  const Nchw left(shape(a)), right(shape(b));
  if (shape(a).size() != 3 || shape(b).size() != 3 || left.n != right.n || left.h != right.c) {
    Refuse(name,
           absl::StrCat("cannot multiply ", ShapeName(shape(a)), " by ", ShapeName(shape(b))));
  }
  return Append({name, MATRIX_PRODUCT, {a, b}, {left.n, left.c, right.h}});
}

NodeId GraphBuilder::Attention(const std::string& name, NodeId query, NodeId key, NodeId value,
                               double scale, std::optional<NodeId> mask) {
  const Nchw q(shape(query)), v(shape(value));
  if (shape(query).size() != 4 || shape(key) != Shape{q.n, q.c, v.h, q.w} ||
      shape(value) != Shape{q.n, q.c, v.h, v.w} ||
      (mask && !BroadcastsTo(shape(*mask), {q.n, q.c, q.h, v.h})))
    Refuse(name, "has queries, keys, values and a mask that do not fit together");
  Node node{name, ATTENTION, {query, key, value}, {q.n, q.c, q.h, v.w}};
  if (mask) node.inputs.push_back(*mask);
  node.attributes.add_coefficients(scale);
  return Append(std::move(node));
}

NodeId GraphBuilder::Concat(const std::string& name, const std::vector<NodeId>& inputs) {
  Shape joined = shape(inputs.front());
  joined[1] = 0;
  for (const NodeId input : inputs) {
    Shape part = shape(input);
    joined[1] += part[1];
    part[1] = joined[1];
    if (part != joined) Refuse(name, "joins inputs that differ in more than their channels");
  }
  return Append({name, CONCAT, inputs, joined});
}

NodeId GraphBuilder::Slice(const std::string& name, NodeId input, int64_t first_channel,
                           int64_t channels) {
  Node node{name, SLICE, {input}, shape(input)};
  node.shape[1] = channels;
  node.attributes.set_first_channel(first_channel);
  return Append(std::move(node));
}

NodeId GraphBuilder::Flatten(const std::string& name, NodeId input) {
  const Nchw x(shape(input));
  return Append({.name = name,
                 .opcode = RESHAPE,
                 .inputs = {input},
                 .shape = {x.n, x.c * x.pixels()},
                 .family = "flatten"});
}

NodeId GraphBuilder::Reshape(const std::string& name, NodeId input, const Shape& shape) {
  return Append({name, RESHAPE, {input}, shape});
}

NodeId GraphBuilder::Transpose(const std::string& name, NodeId input,
                               const std::vector<int>& order) {
  Node node{name, TRANSPOSE, {input}, Permuted(shape(input), order)};
  node.attributes.mutable_permutation()->Assign(order.begin(), order.end());
  return Append(std::move(node));
}

NodeId GraphBuilder::Resample(const std::string& name, NodeId input,
                              const std::vector<AxisMap>& maps, const std::string& family) {
  // The operation has four axes. Those of a volume's samples and channels are left as they are.
  if (const Shape whole = shape(input); whole.size() == 5) {
    const NodeId planes =
        Reshape(name + "/planes", input, {whole[0] * whole[1], whole[2], whole[3], whole[4]});
    const NodeId y = Resample(name, planes, {{}, maps[2], maps[3], maps[4]}, family);
    const Nchw made(shape(y));
    return Reshape(name + "/volumes", y, {whole[0], whole[1], made.c, made.h, made.w});
  }
  Node node{
      .name = name, .opcode = RESAMPLE, .inputs = {input}, .shape = shape(input), .family = family};
  for (size_t axis = 0; axis < maps.size(); ++axis) {
    if (!maps[axis].empty()) node.shape[axis] = std::ssize(maps[axis]);
    *node.attributes.add_axis_tables() = ToTable(maps[axis]);
  }
  return Append(std::move(node));
}

absl::StatusOr<Graph> GraphBuilder::Finish() && {
  const Node& logits = graph_.nodes.back();
  if (logits.shape.size() != 2) Refuse(logits.name, "is last, but is no matrix of logits");
  graph_.outputs = {{logits.name, static_cast<NodeId>(size()) - 1, logits.shape}};
  if (!status_.ok()) return status_;
  return std::move(graph_);
}

absl::StatusOr<Graph> GraphBuilder::Finish(std::vector<Graph::Output> outputs) && {
  graph_.outputs = std::move(outputs);
  graph_.loss = v1::LOSS_SEEDED;
  if (!status_.ok()) return status_;
  return std::move(graph_);
}

NodeId GraphBuilder::Broadcast(const std::string& name, Opcode opcode, NodeId input,
                               NodeId operand) {
  if (!BroadcastsTo(shape(operand), shape(input))) {
    Refuse(name, absl::StrCat("cannot spread ", ShapeName(shape(operand)), " over ",
                              ShapeName(shape(input))));
  }
  return Append({name, opcode, {input, operand}, shape(input)});
}

NodeId GraphBuilder::Pool(const std::string& name, Opcode opcode, NodeId input,
                          const Slides& window) {
  Node node = Windowed(name, opcode, input, window);
  if (status_.ok() && window.HasEmptyWindow(Nchw(shape(input))))
    Refuse(name, "has windows that hold nothing but padding");
  return Append(std::move(node));
}

Node GraphBuilder::Windowed(const std::string& name, Opcode opcode, NodeId input,
                            const Slides& window) {
  if (!window.IsSound()) {
    Refuse(name, "has a window whose size, stride, dilation or padding is out of range");
    return {name, opcode, {input}, shape(input)};
  }
  if (shape(input).size() != 5 && window.depth != Slide()) Refuse(name, "needs five axes");
  const Shape lengths = LengthsOf(shape(input));
  Node node{name, opcode, {input}, {shape(input)[0], Channels(input)}};
  Shape spans;
  for (const Slide& slide : window.Along(shape(input))) {
    node.shape.push_back(slide.OutputLength(lengths[spans.size()]));
    spans.push_back(slide.span());
  }
  if (ElementCount(LengthsOf(node.shape)) == 0) {
    Refuse(name, absl::StrCat("has a window of ", ShapeName(spans), " but gets a map of ",
                              ShapeName(lengths)));
    // The later layers still need some shape.
    std::ranges::replace(node.shape, 0, 1);
  }
  *node.attributes.mutable_window() = window.ToWindow();
  return node;
}

NodeId GraphBuilder::Append(Node node) {
  if (!names_.insert(node.name).second) Refuse(node.name, "is defined twice");
  graph_.nodes.push_back(std::move(node));
  return static_cast<NodeId>(graph_.nodes.size()) - 1;
}

void GraphBuilder::Refuse(const std::string& layer, const std::string& problem) {
  status_.Update(absl::InvalidArgumentError(absl::StrCat("layer ", layer, " ", problem)));
}

}  // namespace zooparity
