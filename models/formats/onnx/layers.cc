#include <algorithm>
#include <cmath>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formula.h"
#include "models/formats/onnx/fusions.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/onnx/survey.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

using Call = const OnnxCall&;
using Pooling = Lowering::Pooling;
using Result = Lowering::Result;

absl::StatusOr<std::vector<Slide>> WindowOf(Call call, const Shape& sizes) {
  const size_t axes = sizes.size();
  const std::vector<int64_t> strides = call.Ints("strides", Shape(axes, 1)),
                             dilations = call.Ints("dilations", Shape(axes, 1)),
                             pads = call.Ints("pads", Shape(2 * axes));
  if (call[0].shape.size() != axes + 2 || strides.size() != axes || dilations.size() != axes ||
      pads.size() != 2 * axes) {
    return Refusal("its window of ", Describe(sizes),
                   ", strides, dilations and pads do not fit an input of ",
                   Describe(call[0].shape));
  }
  const std::string rule = call.Text("auto_pad", "NOTSET");
  std::vector<Slide> window;
  for (size_t axis = 0; axis < axes; ++axis) {
    Slide& slide = window.emplace_back(Slide{sizes[axis], strides[axis], 0, dilations[axis]});
    if (rule == "NOTSET" || rule.empty()) {
      slide.padding = pads[axis];
      slide.extra_end_padding = pads[axes + axis] - pads[axis];
      slide.round_up = call.Int("ceil_mode", 0) != 0;
    } else if (rule.starts_with("SAME_") && slide.IsSound()) {
      const int64_t length = call[0].shape[2 + axis];
      const int64_t total =
          std::max<int64_t>((length - 1) / slide.stride * slide.stride + slide.span() - length, 0);
      slide.padding = rule == "SAME_LOWER" ? total - total / 2 : total / 2;
      slide.extra_end_padding = total - 2 * slide.padding;
    }
  }
  return window;
}

std::string HasManyAxes(const OnnxAttributes& attributes) {
  return attributes.Ints("kernel_shape").size() > 3 ? "in four or more dimensions" : "";
}

Result Conv(Call call) {
  const Shape& weight = call[1].shape;
  if (weight.size() < 3)
    return Refusal("its weight is ", Describe(weight), ", which has no window");
  ASSIGN_OR_RETURN(const std::vector<Slide> window,
                   WindowOf(call, {weight.begin() + 2, weight.end()}));
  return call.to.Convolve(call[0], call[1], call.Optional(2), window, call.Int("group", 1));
}

// Its window is that of the convolution whose gradient it is. The pads crop the whole result.
Result ConvTranspose(Call call) {
  const Shape &x = call[0].shape, &weight = call[1].shape;
  if (weight.size() < 3)
    return Refusal("its weight is ", Describe(weight), ", which has no window");
  ASSIGN_OR_RETURN(std::vector<Slide> window, WindowOf(call, {weight.begin() + 2, weight.end()}));
  const size_t axes = window.size();
  const Shape extra = call.Ints("output_padding", Shape(axes)), asked = call.Ints("output_shape");
  if (extra.size() != axes || (!asked.empty() && asked.size() < axes))
    return Refusal("its output_padding or output_shape does not fit ", Describe(x));
  const std::string rule = call.Text("auto_pad", "NOTSET");
  Shape output(axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    Slide& slide = window[axis];
    if (!slide.IsSound() || extra[axis] < 0 || extra[axis] > slide.stride + slide.span())
      return Refusal("its size, stride, dilation or padding is out of range");
    const int64_t reach = (x[2 + axis] - 1) * slide.stride + slide.span();
    output[axis] = reach + extra[axis] - slide.padding - slide.end_padding();
    if (!asked.empty() || rule.starts_with("SAME_")) {
      output[axis] = asked.empty() ? x[2 + axis] * slide.stride : asked[asked.size() - axes + axis];
      const int64_t total = std::max<int64_t>(reach + extra[axis] - output[axis], 0);
      slide.padding = rule == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    slide.extra_end_padding =
        std::max<int64_t>(reach - slide.padding - output[axis], 0) - slide.padding;
  }
  return call.to.ConvolveTransposed(call[0], call[1], call.Optional(2), window,
                                    call.Int("group", 1), output);
}

Result Pool(Pooling kind, Call call) {
  ASSIGN_OR_RETURN(const std::vector<Slide> window, WindowOf(call, call.Ints("kernel_shape")));
  return call.to.Pool(kind, call[0], window);
}

Result Gemm(Call call) {
  if (call[0].rank() != 2 || call[1].rank() != 2) return Refusal("takes two matrices");
  const auto transposed_if = [&](bool wanted, const Value& x) {
    return wanted ? call.to.Transpose(x, {1, 0}) : x;
  };
  const bool transpose_b = call.Int("transB", 0) != 0, is_dense = !call[1].node;
  const double alpha = call.Float("alpha", 1), beta = call.Float("beta", 1);
  ASSIGN_OR_RETURN(const Value a, transposed_if(call.Int("transA", 0) != 0, call[0]));
  ASSIGN_OR_RETURN(const Value b, transposed_if(transpose_b != is_dense, call[1]));
  const std::optional<Value> c = beta == 0 ? std::nullopt : call.Optional(2);
  if (is_dense && alpha == 1 &&
      (!c || (beta == 1 && !c->node && Ranked(c->shape, 2) == Shape{1, b.shape[0]})))
    return call.to.Dense(a, b, c);
  ASSIGN_OR_RETURN(Value y,
                   is_dense ? call.to.Dense(a, b, std::nullopt) : call.to.MatrixProduct(a, b));
  ASSIGN_OR_RETURN(y, call.to.Scale(y, alpha));
  if (!c) return y;
  ASSIGN_OR_RETURN(const Value term, call.to.Scale(*c, beta));
  return call.to.Sum({y, term});
}

// With the statistics that the model computes, whatever the mode.
Result NormalizeByFormula(Call call) {
  using enum Lowering::Arithmetic;
  Lowering& to = call.to;
  Shape by_channel(call[0].rank() - 1, 1);
  by_channel[0] = call[0].shape[1];
  ASSIGN_OR_RETURN(const Value inverse,
                   to.Compute("1 x0 " + NumberWord(call.Float("epsilon", 1e-5)) + " + sqrt /",
                              {call[4]}, "power"));
  Value y = call[0];
  for (const auto& [how, operand] : {std::pair(kSubtract, call[3]),
                                     {kMultiply, inverse},
                                     {kMultiply, call[1]},
                                     {kAdd, call[2]}}) {
    ASSIGN_OR_RETURN(const Value aligned, to.Reshape(operand, by_channel));
    ASSIGN_OR_RETURN(y, to.Combine(how, y, aligned));
  }
  return y;
}

// MXNet's exporter writes spatial=0 on the ordinary kind, so the shape of the scale has the say.
Result BatchNormalization(Call call) {
  // Before opset 14, only the outputs for the statistics show that it trains.
  const bool trains = call.Int("training_mode", 0) != 0 || call.node().output_size() > 1;
  // So is a convolution's weight standardised: as one sample, and with no statistics to keep.
  if (const Value& x = call[0]; trains && call[3].node && x.rank() > 2 && x.shape[0] == 1)
    return call.to.GroupNorm(x, x.shape[1], call[1], call[2], call.Float("epsilon", 1e-5));
  if (!trains && call[3].node && call[0].rank() > 1) return NormalizeByFormula(call);
  if (!trains) call.to.changes().Add(Changes::Kind::kBatchStatistics, LayerNameOf(call.node()));
  return call.to.BatchNorm(call[0], {call[1], call[2], call[3], call[4],
                                     call.Float("epsilon", 1e-5), call.Float("momentum", 0.9)});
}

// Before opset 13 it takes all the axes from `axis` on as one.
Result Softmax(bool logarithm, Call call) {
  const Value& x = call[0];
  if (call.opset >= 13) return call.to.Softmax(x, call.Int("axis", -1), logarithm);
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 1), x.rank()));
  Value rows = x;
  const Shape around = Around(x.shape, axis);
  rows.shape = {around[0], around[1] * around[2]};
  ASSIGN_OR_RETURN(Value y, call.to.Softmax(rows, 1, logarithm));
  y.shape = x.shape;
  return y;
}

// From opset 12 the node itself says whether it is in training.
Result Dropout(Call call) {
  ASSIGN_OR_RETURN(const double share, call.Number(1, "ratio", 0.5));
  ASSIGN_OR_RETURN(const double training, call.Number(2, "training_mode", call.opset < 12 ? 1 : 0));
  return training == 0 ? call[0] : call.to.Dropout(call[0], share);
}

Result Clip(Call call) {
  ASSIGN_OR_RETURN(const double least, call.Number(1, "min", -INFINITY));
  ASSIGN_OR_RETURN(const double most, call.Number(2, "max", INFINITY));
  if (!call[0].constant) return call.to.Activate(call[0], Activation::CLIP, least, most);
  return call.to.Fold({call[0]}, call[0].constant->integral(), [=](std::span<const double> x) {
    return std::min(std::max(x[0], least), most);
  });
}

// 1 with the chance `kept`, and otherwise 0; in inference, that chance. The dropout makes it so.
Result KeepMask(Call call) {
  Shape shape = call[0].shape;
  if (!shape.empty() && shape[0] == call.batches.first) shape[0] = call.batches.second;
  const double kept = call.Float("kept", 1);
  ASSIGN_OR_RETURN(const Value chances, call.to.Expand(Value::Of(Array::Scalar(kept)), shape));
  return call.to.Dropout(chances, 1 - kept);
}

void AddActivations(OnnxOperators& operators) {
  const auto add = [&](const char* name, Activation::Function function, double alpha = 0,
                       double beta = 0) {
    operators[name] = {[=](Call call) {
      return call.to.Activate(call[0], function, call.Float("alpha", alpha),
                              call.Float("beta", beta));
    }};
  };
  add("LeakyRelu", Activation::LEAKY_RELU, 0.01);
  add("Sigmoid", Activation::SIGMOID);
  add("Tanh", Activation::TANH);
  add("HardSigmoid", Activation::HARD_SIGMOID, 0.2, 0.5);
  add("HardSwish", Activation::HARD_SWISH);
  add("Swish", Activation::SILU);
  operators["Swish"].objection = [](const OnnxAttributes& attributes) {
    return attributes.Float("alpha", 1) == 1 ? "" : "with an alpha other than 1";
  };
  operators["Gelu"] = {[](Call call) {
    return call.to.Activate(call[0], call.Text("approximate", "none") == "tanh"
                                         ? Activation::GELU_TANH
                                         : Activation::GELU);
  }};
  operators["Relu"] = {[](Call call) { return call.to.Relu(call[0]); }};
  operators["PRelu"] = {[](Call call) { return call.to.ParametricRelu(call[0], call[1]); }, 2};
  operators["Clip"] = {Clip};
}

}  // namespace

void AddOnnxLayers(OnnxOperators& operators) {
  AddActivations(operators);
  operators["Conv"] = {Conv, 2, 1, HasManyAxes};
  operators["ConvTranspose"] = {ConvTranspose, 2, 1, HasManyAxes};
  operators["Gemm"] = {Gemm, 2, OnnxOperator::kAll};
  operators["MatMul"] = {[](Call call) { return call.to.MatrixProduct(call[0], call[1]); }, 2, 2};
  operators["BatchNormalization"] = {BatchNormalization, 5};
  operators["MaxPool"] = {std::bind_front(Pool, Pooling::kMax), 1, 1, HasManyAxes};
  operators["AveragePool"] = {[](Call call) {
                                return Pool(call.Int("count_include_pad", 0) == 0
                                                ? Pooling::kAverageInside
                                                : Pooling::kAverage,
                                            call);
                              },
                              1, 1, HasManyAxes};
  operators["GlobalMaxPool"] = {
      [](Call call) { return call.to.GlobalPool(Pooling::kMax, call[0]); }};
  operators["GlobalAveragePool"] = {
      [](Call call) { return call.to.GlobalPool(Pooling::kAverage, call[0]); }};
  operators["LayerNormalization"] = {[](Call call) {
    return call.to.LayerNorm(call[0], call.Int("axis", -1), call.Optional(1), call.Optional(2),
                             call.Float("epsilon", 1e-5));
  }};
  operators["RMSNormalization"] = {[](Call call) {
    return call.to.RmsNorm(call[0], call.Int("axis", -1), call.Optional(1),
                           call.Float("epsilon", 1e-5));
  }};
  operators["InstanceNormalization"] = {[](Call call) {
                                          return call.to.GroupNorm(
                                              call[0], Nchw(NodeShape(call[0].shape)).c, call[1],
                                              call[2], call.Float("epsilon", 1e-5));
                                        },
                                        3};
  operators["GroupNormalization"] = {[](Call call) {
                                       return call.to.GroupNorm(call[0], call.Int("num_groups", 0),
                                                                call[1], call[2],
                                                                call.Float("epsilon", 1e-5));
                                     },
                                     3};
  operators["Softmax"] = {std::bind_front(Softmax, false)};
  operators["LogSoftmax"] = {std::bind_front(Softmax, true)};
  operators["Dropout"] = {Dropout};
  operators[kKeepMask] = {KeepMask};
  operators["LRN"] = {[](Call call) {
                        return call.to.Normalize(call[0],
                                                 {call.Int("size", 0), call.Float("alpha", 1e-4),
                                                  call.Float("beta", 0.75), call.Float("bias", 1)});
                      },
                      1, 1,
                      [](const OnnxAttributes& attributes) {
                        return attributes.Int("size", 0) % 2 == 1 ? "" : "of an even size";
                      }};
}

}  // namespace zooparity
