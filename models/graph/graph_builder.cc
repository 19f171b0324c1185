#include "models/graph/graph_builder.h"

#include <algorithm>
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

bool HasEmptyWindow(const Slides& window, const Nchw& x) {
  return window.rows.HasEmptyWindow(x.h) || window.columns.HasEmptyWindow(x.w);
}

bool Overhangs(const Slide& slide, int64_t length) {
  return slide.EndReach(length) > slide.end_padding();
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
  node.parameters.push_back(
      {"weight",
       {options.channels, channels_in_group, window.rows.size, window.columns.size},
       {Initializer::Kind::kNormal, std::sqrt(2 / fan)}});
  if (options.bias) {
    node.parameters.push_back({"bias", {options.channels}, UniformForFanIn(fan_in)});
  }
  return Append(std::move(node));
}

NodeId GraphBuilder::TransposedConvolution(const std::string& name, NodeId input,
                                           const ConvolutionOptions& options,
                                           std::array<int64_t, 2> output) {
  const Nchw x(shape(input));
  const auto& [rows, columns] = options.window;
  Node node{name, TRANSPOSED_CONVOLUTION, {input}, {x.n, options.channels, output[0], output[1]}};
  if (options.groups < 1 || x.c % options.groups != 0 || options.channels % options.groups != 0) {
    Refuse(name, absl::StrCat("cannot divide its channels into ", options.groups, " groups"));
  } else if (!rows.IsSound() || !columns.IsSound() || rows.OutputLength(output[0]) != x.h ||
             columns.OutputLength(output[1]) != x.w) {
    Refuse(name, absl::StrCat("has a window and padding that cannot make ", output[0], "x",
                              output[1], " of ", x.h, "x", x.w));
  }
  if (!status_.ok()) return Append(std::move(node));
  *node.attributes.mutable_window() = options.window.ToWindow();
  if (options.groups > 1) node.attributes.set_groups(options.groups);
  const int64_t channels_in_group = options.channels / options.groups;
  const Initializer initializer = UniformForFanIn(static_cast<double>(channels_in_group) *
                                                  static_cast<double>(options.window.taps()));
  node.parameters.push_back(
      {"weight", {x.c, channels_in_group, rows.size, columns.size}, initializer});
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
  const Nchw x(shape(input));
  const auto& [rows, columns] = window;
  // Libraries count all that lies outside their input, or none of it. Where that will not do, the
  // padding is made a part of the input.
  if (status_.ok() && !exclude_padding &&
      (Overhangs(rows, x.h) || Overhangs(columns, x.w) || HasEmptyWindow(window, x))) {
    Slides bare = window;
    std::vector<AxisMap> maps(shape(input).size());
    for (const auto& [axis, slide] : {std::pair(2, &bare.rows), {3, &bare.columns}}) {
      const int64_t length = shape(input)[axis], reach = slide->EndReach(length);
      const int64_t counted = std::min(reach, slide->end_padding());
      maps[axis] = Picking(Padding(length, slide->padding, counted, Border::kZero));
      *slide = {slide->size, slide->stride, 0, slide->dilation, reach - counted};
    }
    if (IsPadded(rows) || IsPadded(columns)) input = Resample(name + "/pad", input, maps, "pad");
    return AveragePool(name, input, bare, /*exclude_padding=*/true);
  }
  const NodeId pool = Pool(name, AVERAGE_POOL, input, window);
  node(pool).attributes.set_exclude_padding(exclude_padding);
  return pool;
}

NodeId GraphBuilder::GlobalAveragePool(const std::string& name, NodeId input) {
  const Nchw x(shape(input));
  return AveragePool(name, input, {{.size = x.h}, {.size = x.w}});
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
  if (status_.ok() && HasEmptyWindow(window, Nchw(shape(input))))
    Refuse(name, "has windows that hold nothing but padding");
  return Append(std::move(node));
}

Node GraphBuilder::Windowed(const std::string& name, Opcode opcode, NodeId input,
                            const Slides& window) {
  const Nchw x(shape(input));
  if (!window.rows.IsSound() || !window.columns.IsSound()) {
    Refuse(name, "has a window whose size, stride, dilation or padding is out of range");
    return {name, opcode, {input}, shape(input)};
  }
  const int64_t height = window.rows.OutputLength(x.h);
  const int64_t width = window.columns.OutputLength(x.w);
  if (height == 0 || width == 0) {
    Refuse(name, absl::StrCat("has a window of ", window.rows.span(), "x", window.columns.span(),
                              " but gets a map of ", x.h, "x", x.w));
  }
  // After a refusal the later layers still need some shape.
  Node node{
      name, opcode, {input}, {x.n, x.c, std::max<int64_t>(height, 1), std::max<int64_t>(width, 1)}};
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
