#include "models/formats/mxnet/operators.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

using Arithmetic = Lowering::Arithmetic;
using Call = MxnetCall&;
using Operators = std::map<std::string, MxnetOperator>;
using Result = Lowering::Result;
using X = const Value&;

// "_Plus", "elemwise_add", "broadcast_add" and "_npi_add" are one operator, in different eras.
std::string Canonical(const std::string& op) {
  const std::string lower = absl::AsciiStrToLower(op);
  absl::string_view name = absl::StripSuffix(absl::StripPrefix(lower, "_"), "_v1");
  for (const char* prefix : {"npx_", "npi_", "np_", "contrib_", "broadcast_", "elemwise_", "cudnn"})
    absl::ConsumePrefix(&name, prefix);
  // Before version 1 this was the name of the loss layer.
  if (op == "Softmax") return "softmaxoutput";
  return absl::StrReplaceAll(name, {{"_", ""},
                                    {"plus", "add"},
                                    {"minus", "sub"},
                                    {"subtract", "sub"},
                                    {"multiply", "mul"},
                                    {"true_divide", "div"},
                                    {"concatenate", "concat"}});
}

absl::StatusOr<std::vector<Slide>> WindowOf(const MxnetNode& node) {
  const Shape sizes = node.Ints("kernel");
  const size_t axes = sizes.size();
  const Shape strides = node.Ints("stride", Shape(axes, 1)), pads = node.Ints("pad", Shape(axes)),
              dilations = node.Ints("dilate", Shape(axes, 1));
  if (strides.size() != axes || pads.size() != axes || dilations.size() != axes)
    return Refusal("its kernel, stride, pad and dilate differ in their number of axes");
  std::vector<Slide> window(axes);
  for (size_t axis = 0; axis < axes; ++axis)
    window[axis] = {sizes[axis], strides[axis], pads[axis], dilations[axis]};
  return window;
}

std::string HasOtherLayout(const MxnetNode& node) {
  const std::string layout = node.Text("layout", "NCHW");
  if (node.Ints("kernel").size() > 2) return "in three dimensions";
  return layout.starts_with("NC") ? "" : "in the layout " + Quoted(layout);
}

absl::StatusOr<std::optional<Value>> BiasOf(Call call, int64_t channels) {
  if (call.node().Flag("no_bias", false)) return std::nullopt;
  return call.Weight(2, {channels});
}

Result Convolution(Call call, X x) {
  const MxnetNode& node = call.node();
  ASSIGN_OR_RETURN(const std::vector<Slide> window, WindowOf(node));
  const int64_t groups = node.Int("num_group", 1);
  if (x.rank() < 2 || groups < 1)
    return Refusal("cannot convolve ", Describe(x.shape), " in ", groups, " groups");
  Shape shape = node.Ints("kernel");
  shape.insert(shape.begin(), {node.Int("num_filter", 0), x.shape[1] / groups});
  ASSIGN_OR_RETURN(const Value weight, call.Weight(1, shape));
  ASSIGN_OR_RETURN(const std::optional<Value> bias, BiasOf(call, shape[0]));
  return call.to().Convolve(x, weight, bias, window, groups);
}

Result FullyConnected(Call call, Value x) {
  if (x.rank() == 0) return Refusal("gets a scalar");
  if (call.node().Flag("flatten", true)) x.shape = {x.shape[0], Around(x.shape, 0)[2]};
  const int64_t features = call.node().Int("num_hidden", 0);
  ASSIGN_OR_RETURN(const Value weight, call.Weight(1, {features, x.shape.back()}));
  ASSIGN_OR_RETURN(const std::optional<Value> bias, BiasOf(call, features));
  return call.to().Dense(x, weight, bias);
}

Result BatchNorm(Call call, X x) {
  const MxnetNode& node = call.node();
  if (x.rank() < 2) return Refusal("needs a batch and channels");
  const Shape channels = {x.shape[1]};
  Lowering::Normalization normalization{.epsilon = node.Float("eps", 1e-3),
                                        .momentum = node.Float("momentum", 0.9)};
  ASSIGN_OR_RETURN(normalization.gamma, call.Weight(1, channels));
  ASSIGN_OR_RETURN(normalization.beta, call.Weight(2, channels));
  ASSIGN_OR_RETURN(normalization.mean, call.Weight(3, channels, "_moving_mean"));
  ASSIGN_OR_RETURN(normalization.variance, call.Weight(4, channels, "_moving_var"));
  // Whatever the file holds for it, a fixed gamma is 1.
  if (node.Flag("fix_gamma", true))
    normalization.gamma = Value::Of(Expanded(Array::Scalar(1), channels));
  if (call.is_training() && node.Flag("use_global_stats", false))
    return call.to().FrozenBatchNorm(x, normalization);
  return call.to().BatchNorm(x, normalization);
}

Result Pooling(Call call, X x) {
  using enum Lowering::Pooling;
  const MxnetNode& node = call.node();
  const Lowering::Pooling kind = node.Text("pool_type", "max") == "max" ? kMax
                                 : node.Flag("count_include_pad", true) ? kAverage
                                                                        : kAverageInside;
  if (node.Flag("global_pool", false)) return call.to().GlobalPool(kind, x);
  ASSIGN_OR_RETURN(std::vector<Slide> window, WindowOf(node));
  for (size_t axis = 0; axis < window.size() && node.Text("pooling_convention", "valid") == "full";
       ++axis) {
    Slide& slide = window[axis];
    slide.round_up = true;
    if (!slide.IsSound() || axis + 2 >= x.shape.size()) continue;
    // Unlike the other frameworks, MXNet keeps such a window.
    const int64_t length = x.shape[axis + 2];
    if (slide.InputAt(slide.OutputLength(length) - 1, 0) + slide.span() < length + slide.padding)
      return Refusal("its last window holds nothing but padding");
  }
  return call.to().Pool(kind, x, window);
}

std::string ObjectToPooling(const MxnetNode& node) {
  const std::string type = node.Text("pool_type", "max");
  if (type != "max" && type != "avg") return "of type " + Quoted(type);
  return node.Text("pooling_convention", "valid") == "same" ? "with the convention \"same\""
                                                            : HasOtherLayout(node);
}

// Activation and LeakyReLU both name their function in `act_type`.
Result Activate(Call call, X x, const std::string& type) {
  if (type == "relu") return call.to().Relu(x);
  if (type == "leaky")
    return call.to().Activate(x, Activation::LEAKY_RELU, call.node().Float("slope", 0.25));
  if (type == "sigmoid" || type == "tanh")
    return call.to().Activate(x, type == "tanh" ? Activation::TANH : Activation::SIGMOID);
  if (type.starts_with("gelu"))
    return call.to().Activate(x, type == "gelu_tanh" ? Activation::GELU_TANH : Activation::GELU);
  if (x.rank() < 2) return Refusal("needs a batch and channels");
  ASSIGN_OR_RETURN(Value slope, call.Weight(1, {x.shape[1]}));
  Shape spread(x.rank() - 1, 1);
  spread[0] = x.shape[1];
  ASSIGN_OR_RETURN(slope, call.to().Reshape(slope, spread));
  return call.to().ParametricRelu(x, slope);
}

std::string ObjectToActivation(const MxnetNode& node) {
  const std::string type = node.Text("act_type", "leaky");
  const std::array known = {"relu", "leaky", "prelu",    "sigmoid",
                            "tanh", "gelu",  "gelu_erf", "gelu_tanh"};
  return std::ranges::count(known, type) > 0 ? "" : "of type " + Quoted(type);
}

// 0 keeps a length, -2 all that are left, -3 joins two, and -4 splits one into the next two
// numbers.
Result Reshape(Call call, X x) {
  const Shape codes = call.node().Ints("shape");
  Shape shape;
  auto next = x.shape.begin();
  const auto take = [&] { return next == x.shape.end() ? 1 : *next++; };
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == -2) {
      shape.insert(shape.end(), std::exchange(next, x.shape.end()), x.shape.end());
    } else if (const int64_t length = take(); codes[i] == -4 && i + 2 < codes.size()) {
      const int64_t a = codes[++i], b = codes[++i];
      shape.insert(shape.end(),
                   {a == -1 && b > 0 ? length / b : a, b == -1 && a > 0 ? length / a : b});
    } else {
      shape.push_back(codes[i] == 0 ? length : codes[i] == -3 ? length * take() : codes[i]);
    }
  }
  return call.to().Reshape(x, shape);
}

Result Pad(Call call, X x) {
  const std::string mode = call.node().Text("mode", "constant");
  const Shape pairs = call.node().Ints("pad_width");
  Shape amounts(pairs.size());
  for (size_t i = 0; i < pairs.size(); ++i) amounts[i / 2 + i % 2 * (pairs.size() / 2)] = pairs[i];
  return call.to().Pad(x, amounts,
                       mode == "edge"      ? Border::kEdge
                       : mode == "reflect" ? Border::kReflect
                                           : Border::kZero,
                       call.node().Float("constant_value", 0));
}

Result ResizeImages(Call call, X x, const Resizing& conventions,
                    const std::array<double, 2>& lengths) {
  if (x.rank() != 4) return Refusal("needs images, but gets ", Describe(x.shape));
  std::vector<std::optional<Resizing>> axes(4);
  for (const int axis : {2, 3}) {
    Resizing& resizing = axes[axis].emplace(conventions);
    resizing.from = x.shape[axis];
    resizing.to = Array::Whole(lengths[axis - 2]);
    resizing.numerator = static_cast<double>(resizing.to);
    resizing.denominator = static_cast<double>(resizing.from);
  }
  return call.to().Resize(x, axes);
}

Result UpSampling(Call call, X x) {
  const Nchw shape(x.shape);
  const double scale = call.node().Float("scale", 1);
  return ResizeImages(call, x, {"nearest", "asymmetric", "floor"},
                      {scale * static_cast<double>(shape.h), scale * static_cast<double>(shape.w)});
}

Result BilinearResize(Call call, X x) {
  const MxnetNode& node = call.node();
  const auto length = [&](const std::string& name, int64_t own) {
    const double scale = node.Float("scale_" + name, 0);
    return scale > 0 ? scale * static_cast<double>(own) : node.Float(name, 1);
  };
  return ResizeImages(call, x,
                      {"linear", node.Flag("align_corners", true) ? "align_corners" : "half_pixel"},
                      {length("height", Nchw(x.shape).h), length("width", Nchw(x.shape).w)});
}

absl::StatusOr<std::vector<Value>> AllOf(Call call) {
  std::vector<Value> all(call.node().inputs.size());
  for (size_t i = 0; i < all.size(); ++i) {
    ASSIGN_OR_RETURN(all[i], call.Data(i));
  }
  return all;
}

Result Dot(Call call, X x) {
  ASSIGN_OR_RETURN(const Value other, call.Data(1));
  std::array factors = {x, other};
  for (const int i : {0, 1}) {
    if (factors[i].rank() != (Canonical(call.node().op) == "dot" ? 2 : 3))
      return Refusal("is supported only on matrices, or for batch_dot on batches of them");
    if (!call.node().Flag(i == 0 ? "transpose_a" : "transpose_b", false)) continue;
    ASSIGN_OR_RETURN(factors[i],
                     call.to().Transpose(factors[i], x.rank() == 2 ? Shape{1, 0} : Shape{0, 2, 1}));
  }
  return call.to().MatrixProduct(factors[0], factors[1]);
}

void AddReductions(Operators& operators) {
  using enum Lowering::Reduction;
  for (const auto& [name, kind] : {std::pair("mean", kMean), {"sum", kSum}, {"max", kMax}}) {
    operators[name] = {
        [kind = kind](Call call, X x) {
          return call.to().Reduce(kind, x, call.node().Ints("axis"),
                                  call.node().Flag("keepdims", false));
        },
        [](const MxnetNode& node) { return node.Flag("exclude", false) ? "with exclude" : ""; }};
  }
  operators["dot"] = operators["batchdot"] = {Dot};
}

void AddArithmetic(Operators& operators) {
  for (const auto& [name, kind] : {std::pair<std::string, Arithmetic>("add", Arithmetic::kAdd),
                                   {"sub", Arithmetic::kSubtract},
                                   {"mul", Arithmetic::kMultiply},
                                   {"div", Arithmetic::kDivide}}) {
    const Arithmetic arithmetic = kind;
    const auto scalar = [](Call call) {
      return Value::Of(Array::Scalar(call.node().Float("scalar", 0)));
    };
    operators[name] = {[=](Call call, X x) -> Result {
      ASSIGN_OR_RETURN(const Value other, call.Data(1));
      return call.to().Combine(arithmetic, x, other);
    }};
    operators[name + "scalar"] = {
        [=](Call call, X x) { return call.to().Combine(arithmetic, x, scalar(call)); }};
    if (name == "sub")
      operators["rsubscalar"] = {
          [=](Call call, X x) { return call.to().Combine(arithmetic, scalar(call), x); }};
  }
  operators["addn"] = operators["elementwisesum"] = {[](Call call, X /*x*/) -> Result {
    ASSIGN_OR_RETURN(const std::vector<Value> terms, AllOf(call));
    return call.to().Sum(terms);
  }};
}

void AddActivations(Operators& operators) {
  operators["activation"] = operators["leakyrelu"] = {
      [](Call call, X x) { return Activate(call, x, call.node().Text("act_type", "leaky")); },
      ObjectToActivation};
  for (const char* type : {"relu", "sigmoid", "tanh"})
    operators[type] = {[=](Call call, X x) { return Activate(call, x, type); }};
  operators["clip"] = {[](Call call, X x) {
    return call.to().Activate(x, Activation::CLIP, call.node().Float("a_min", -INFINITY),
                              call.node().Float("a_max", INFINITY));
  }};
  operators["minimumscalar"] = {[](Call call, X x) {
    return call.to().Activate(x, Activation::CLIP, -INFINITY, call.node().Float("scalar", 0));
  }};
  operators["maximumscalar"] = {[](Call call, X x) {
    return call.to().Activate(x, Activation::CLIP, call.node().Float("scalar", 0), INFINITY);
  }};
  operators["hardsigmoid"] = {[](Call call, X x) {
    return call.to().Activate(x, Activation::HARD_SIGMOID, call.node().Float("alpha", 0.2),
                              call.node().Float("beta", 0.5));
  }};
  for (const bool logarithm : {false, true}) {
    operators[logarithm ? "logsoftmax" : "softmax"] = {
        [=](Call call, X x) {
          return call.to().Softmax(x, call.node().Int("axis", -1), logarithm);
        },
        [](const MxnetNode& node) {
          return node.Float("temperature", 1) == 1 && node.inputs.size() == 1
                     ? ""
                     : "with a temperature or lengths";
        }};
  }
  operators["softmaxoutput"] = operators["softmaxactivation"] = {[](Call call, Value x) -> Result {
    const MxnetNode& node = call.node();
    if (node.Float("grad_scale", 1) != 1 || node.Flag("use_ignore", false) ||
        node.Float("smooth_alpha", 0) != 0)
      call.to().changes().Add(Changes::Kind::kLossOptions, node.name);
    const bool by_pixel = node.Flag("multi_output", false) || node.Text("mode", "") == "channel";
    if (node.Flag("preserve_shape", false)) return call.to().Softmax(x, -1, false);
    if (!by_pixel && x.rank() > 1) x.shape = {x.shape[0], Around(x.shape, 0)[2]};
    return call.to().Softmax(x, 1, false);
  }};
}

void AddMovements(Operators& operators) {
  operators["copy"] = operators["identity"] = {[](Call /*call*/, X x) { return x; }};
  operators["cast"] = operators["ampcast"] = {
      [](Call call, X x) {
        if (const std::optional<DataType> type = MxnetFloatType(call.node().Text("dtype", "")))
          call.to().changes().AddType(*type);
        return x;
      },
      [](const MxnetNode& node) {
        return node.Text("dtype", "").find("float") == std::string::npos ? "to integers" : "";
      }};
  operators["flatten"] = operators["batchflatten"] = {[](Call call, X x) {
    return call.to().Reshape(x, {Nchw(x.shape).n, -1});
  }};
  operators["reshape"] = {Reshape, [](const MxnetNode& node) {
                            return node.Flag("reverse", false) || node.Ints("shape").empty()
                                       ? "in reverse, or with no shape"
                                       : "";
                          }};
  operators["concat"] = {[](Call call, X /*x*/) -> Result {
    ASSIGN_OR_RETURN(const std::vector<Value> parts, AllOf(call));
    return call.to().Concat(parts, call.node().Int("dim", call.node().Int("axis", 1)));
  }};
  operators["transpose"] = {[](Call call, X x) {
    Shape backwards(x.rank());
    std::iota(backwards.rbegin(), backwards.rend(), 0);
    return call.to().Transpose(x, call.node().Ints("axes", backwards));
  }};
  operators["swapaxis"] = {[](Call call, X x) -> Result {
    ASSIGN_OR_RETURN(const int first, AxisOf(call.node().Int("dim1", 0), x.rank()));
    ASSIGN_OR_RETURN(const int second, AxisOf(call.node().Int("dim2", 0), x.rank()));
    Shape order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[first], order[second]);
    return call.to().Transpose(x, order);
  }};
  operators["expanddims"] = {[](Call call, X x) -> Result {
    ASSIGN_OR_RETURN(const int axis, AxisOf(call.node().Int("axis", 0), x.rank() + 1));
    Shape shape = x.shape;
    shape.insert(shape.begin() + axis, 1);
    return call.to().Reshape(x, shape);
  }};
  operators["sliceaxis"] = {[](Call call, X x) {
    return call.to().Slice(x, call.node().Int("axis", 0), call.node().Int("begin", 0),
                           call.node().Int("end", Array::Whole(INFINITY)));
  }};
  operators["squeeze"] = {
      [](Call call, X x) { return call.to().Squeeze(x, call.node().Ints("axis")); }};
  operators[Canonical("broadcast_like")] = {
      [](Call call, X x) -> Result {
        ASSIGN_OR_RETURN(const Value model, call.Data(1));
        return call.to().Expand(x, model.shape);
      },
      [](const MxnetNode& node) {
        return node.Ints("lhs_axes").empty() ? "" : "along chosen axes";
      }};
  operators["pad"] = {Pad};
  operators["upsampling"] = {UpSampling, [](const MxnetNode& node) {
                               return node.Text("sample_type", "") == "nearest" &&
                                              node.inputs.size() == 1
                                          ? ""
                                          : "with weights or several inputs";
                             }};
  operators["bilinearresize2d"] = {
      BilinearResize, [](const MxnetNode& node) {
        return node.Text("mode", "size") == "size" ? "" : "in a mode other than \"size\"";
      }};
}

Operators MakeOperators() {
  Operators operators;
  for (const auto add : {AddArithmetic, AddActivations, AddMovements, AddReductions})
    add(operators);
  operators["convolution"] = {Convolution, HasOtherLayout};
  operators["fullyconnected"] = {FullyConnected};
  operators["batchnorm"] = operators["syncbatchnorm"] = {
      BatchNorm, [](const MxnetNode& node) {
        return node.Int("axis", 1) == 1 ? "" : "along another axis than 1";
      }};
  operators["pooling"] = {Pooling, ObjectToPooling};
  operators["adaptiveavgpooling2d"] = {
      [](Call call, X x) { return call.to().GlobalPool(Lowering::Pooling::kAverage, x); },
      [](const MxnetNode& node) {
        return std::ranges::max(node.Ints("output_size", {1})) == 1 ? "" : "to more than one pixel";
      }};
  operators["dropout"] = {
      [](Call call, X x) {
        if (call.node().Text("mode", "training") == "always")
          call.to().changes().Add(Changes::Kind::kDropoutOff, call.node().name);
        return call.to().Dropout(x, call.node().Float("p", 0.5));
      },
      [](const MxnetNode& node) { return node.Ints("axes").empty() ? "" : "of whole axes"; }};
  operators["lrn"] = {[](Call call, X x) {
    const MxnetNode& node = call.node();
    return call.to().Normalize(x, {node.Int("nsize", 0), node.Float("alpha", 1e-4),
                                   node.Float("beta", 0.75), node.Float("knorm", 2)});
  }};
  return operators;
}

}  // namespace

const MxnetOperator* FindMxnetOperator(const std::string& op) {
  static const auto* const operators = new Operators(MakeOperators());
  const auto found = operators->find(Canonical(op));
  return found == operators->end() ? nullptr : &found->second;
}

std::optional<DataType> MxnetFloatType(const std::string& dtype) {
  if (dtype == "float64" || dtype == "1") return DATA_TYPE_F64;
  if (dtype == "float16" || dtype == "2") return DATA_TYPE_F16;
  if (dtype == "bfloat16" || dtype == "12") return DATA_TYPE_BF16;
  return std::nullopt;
}

bool IsMxnetLossLayer(const std::string& op) { return Canonical(op) == "softmaxoutput"; }

}  // namespace zooparity
