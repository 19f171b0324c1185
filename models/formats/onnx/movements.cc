#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/resizing.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

using Call = const OnnxCall&;
using Integers = std::vector<int64_t>;
using Result = Lowering::Result;

// Counted from the front. None means the first `count`.
absl::StatusOr<Integers> AxesOr(Integers axes, size_t count, int rank) {
  if (axes.empty()) {
    axes.resize(count);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) {
    ASSIGN_OR_RETURN(axis, AxisOf(axis, rank));
  }
  if (std::set(axes.begin(), axes.end()).size() < axes.size())
    return Refusal("names an axis twice");
  return axes;
}

// An exporter bakes the batch size of its example into constants. For a shape that has the axes of
// x.
void FollowBatch(Call call, Shape& shape) {
  const Value& x = call[0];
  if (call.baked == nullptr || !x.node || shape.empty() || shape.size() != x.shape.size()) return;
  if (call.baked->input.size() == shape.size() && shape[0] == call.baked->input[0])
    shape[0] = x.shape[0];
}

// The same for any shape. The samples must stay apart, so the axis that grows with the batch is the
// one that begins where it did in the input.
Result ReshapeAsBaked(Call call) {
  const Shape& before = call.baked->input;
  const auto batch_axis = std::ranges::mismatch(before, call[0].shape).in1;
  const int64_t outer = ElementCount(std::span(before.begin(), batch_axis));
  const auto [baked, batch] = call.batches;
  Shape shape = call.baked->output;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (ElementCount(std::span(shape).first(axis)) != outer || shape[axis] % baked != 0) continue;
    shape[axis] = shape[axis] / baked * batch;
    return call.to.Reshape(call[0], shape);
  }
  return Refusal("mixes the samples of a batch");
}

Result Reshape(Call call) {
  ASSIGN_OR_RETURN(Shape shape, call.Integers(1, "shape"));
  const bool grew = call.baked != nullptr && call.baked->input != call[0].shape;
  if (grew && call[0].node && call.baked->setting == shape) return ReshapeAsBaked(call);
  for (size_t axis = 0; axis < std::min(shape.size(), call[0].shape.size()); ++axis) {
    if (shape[axis] == 0 && call.Int("allowzero", 0) == 0) shape[axis] = call[0].shape[axis];
  }
  return call.to.Reshape(call[0], shape);
}

Result Flatten(Call call) {
  const Value& x = call[0];
  const int64_t given = call.Int("axis", 1);
  ASSIGN_OR_RETURN(const int axis, given == x.rank() ? x.rank() : AxisOf(given, x.rank()));
  return call.to.Reshape(x, {ElementCount(std::span(x.shape).first(axis)),
                             ElementCount(std::span(x.shape).subspan(axis))});
}

Result Squeeze(Call call) {
  ASSIGN_OR_RETURN(const Integers axes, call.Integers(1, "axes"));
  return call.to.Squeeze(call[0], axes);
}

Result Unsqueeze(Call call) {
  Shape shape = call[0].shape;
  ASSIGN_OR_RETURN(Integers axes, call.Integers(1, "axes"));
  ASSIGN_OR_RETURN(axes, AxesOr(axes, 0, static_cast<int>(shape.size() + axes.size())));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return call.to.Reshape(call[0], shape);
}

Result Transpose(Call call) {
  Integers backwards(call[0].rank());
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  return call.to.Transpose(call[0], call.Ints("perm", backwards));
}

Result Slice(Call call) {
  ASSIGN_OR_RETURN(const Integers starts, call.Integers(1, "starts"));
  ASSIGN_OR_RETURN(const Integers ends, call.Integers(2, "ends"));
  ASSIGN_OR_RETURN(Integers axes, call.Integers(3, "axes"));
  ASSIGN_OR_RETURN(axes, AxesOr(axes, starts.size(), call[0].rank()));
  ASSIGN_OR_RETURN(Integers steps, call.Integers(4, "steps"));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    return Refusal("its starts, ends, axes and steps differ in number");
  Value part = call[0];
  for (size_t i = 0; i < starts.size(); ++i) {
    ASSIGN_OR_RETURN(part, call.to.Slice(part, axes[i], starts[i], ends[i], steps[i]));
  }
  return part;
}

Result Split(Call call) {
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 0), call[0].rank()));
  ASSIGN_OR_RETURN(Integers lengths, call.Integers(1, "split"));
  const int64_t parts = call.node().output_size(), whole = call[0].shape[axis];
  if (lengths.empty()) lengths.assign(parts, (whole + parts - 1) / parts);
  if (std::ssize(lengths) != parts || std::ranges::min(lengths) < 0 ||
      std::ranges::max(lengths) > whole)
    return Refusal("its lengths do not fit its input and outputs");
  const int64_t start = std::accumulate(lengths.begin(), lengths.begin() + call.output, int64_t{0});
  return call.to.Slice(call[0], axis, start, start + lengths[call.output]);
}

// The axis goes to the front, and the axes of the indices then go to its place.
Result LookUp(Lowering& to, const Value& x, int axis, const Value& indices) {
  ASSIGN_OR_RETURN(const Value table, to.RotateAxes(x, 0, axis, axis + 1));
  ASSIGN_OR_RETURN(const Value rows, to.Embed(table, indices));
  return to.RotateAxes(rows, 0, indices.rank(), indices.rank() + axis);
}

Result Gather(Call call) {
  const Value& x = call[0];
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 0), x.rank()));
  if (call[1].node) return LookUp(call.to, x, axis, call[1]);
  ASSIGN_OR_RETURN(Picks picks, call.Integers(1, "indices"));
  for (int64_t& pick : picks) {
    if (pick < -x.shape[axis] || pick >= x.shape[axis])
      return Refusal("the index ", pick, " is outside an axis of length ", x.shape[axis]);
    pick += pick < 0 ? x.shape[axis] : 0;
  }
  ASSIGN_OR_RETURN(const Value picked, call.to.Pick(x, axis, picks, "gather"));
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), call[1].shape.begin(), call[1].shape.end());
  return call.to.Reshape(picked, shape);
}

Result Expand(Call call) {
  ASSIGN_OR_RETURN(Shape shape, call.Integers(1, "shape"));
  FollowBatch(call, shape);
  return call.to.Expand(call[0], shape);
}

Result Tile(Call call) {
  ASSIGN_OR_RETURN(const Integers repeats, call.Integers(1, "repeats"));
  if (repeats.size() != call[0].shape.size())
    return Refusal("needs one number of repeats for each axis");
  Integers amounts(2 * repeats.size());
  for (size_t axis = 0; axis < repeats.size(); ++axis) {
    amounts[repeats.size() + axis] = Array::Whole(static_cast<double>(repeats[axis] - 1) *
                                                  static_cast<double>(call[0].shape[axis]));
  }
  return call.to.Pad(call[0], amounts, Border::kWrap, 0);
}

Result Pad(Call call) {
  static const std::map<std::string, Border> borders = {{"constant", Border::kZero},
                                                        {"edge", Border::kEdge},
                                                        {"reflect", Border::kReflect},
                                                        {"wrap", Border::kWrap}};
  const std::string mode = call.Text("mode", "constant");
  if (!borders.contains(mode)) return Refusal("has the unknown mode ", Quoted(mode));
  const int rank = call[0].rank();
  ASSIGN_OR_RETURN(const Integers pads, call.Integers(1, "pads"));
  ASSIGN_OR_RETURN(const double fill, call.Number(2, "value", 0));
  ASSIGN_OR_RETURN(Integers axes, call.Integers(3, "axes"));
  ASSIGN_OR_RETURN(axes, AxesOr(axes, rank, rank));
  if (pads.size() != 2 * axes.size())
    return Refusal("has ", pads.size(), " pads for ", axes.size(), " axes");
  Integers amounts(2 * call[0].shape.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    amounts[axes[i]] = pads[i];
    amounts[rank + axes[i]] = pads[axes.size() + i];
  }
  return call.to.Pad(call[0], amounts, borders.at(mode), fill);
}

Resizing ConventionsOf(const OnnxAttributes& attributes) {
  Resizing resizing;
  for (const auto& [name, text] :
       {std::pair("mode", &resizing.mode),
        {"coordinate_transformation_mode", &resizing.coordinate_transformation_mode},
        {"nearest_mode", &resizing.nearest_mode}}) {
    *text = attributes.Text(name, *text);
  }
  if (resizing.mode == "bilinear") resizing.mode = "linear";
  resizing.cubic_coeff_a = attributes.Float("cubic_coeff_a", resizing.cubic_coeff_a);
  resizing.exclude_outside = attributes.Int("exclude_outside", 0) != 0;
  resizing.antialias = attributes.Int("antialias", 0) != 0;
  return resizing;
}

// One scale for all axes, so that the image fits into the sizes or covers them.
void KeepAspectRatio(bool not_larger, std::vector<Resizing>& axes) {
  const auto scale = [](const Resizing& axis) { return axis.numerator / axis.denominator; };
  const double common =
      scale(not_larger ? std::ranges::min(axes, {}, scale) : std::ranges::max(axes, {}, scale));
  for (Resizing& axis : axes) {
    axis.numerator = common;
    axis.denominator = 1;
    axis.to = Array::Whole(common * static_cast<double>(axis.from) + 0.5);
  }
}

// Upsample, and the Resize of opset 10, have their scales as the second input and no conventions to
// choose from.
Result Resize(Call call) {
  const Value& x = call[0];
  const bool is_old = call.opset < 11;
  Resizing conventions = ConventionsOf(call);
  if (is_old) {
    conventions.coordinate_transformation_mode = "asymmetric";
    conventions.nearest_mode = "floor";
  }
  ASSIGN_OR_RETURN(const std::vector<double> scales, call.Numbers(is_old ? 1 : 2, "scales"));
  ASSIGN_OR_RETURN(Integers sizes, call.Integers(3, "sizes"));
  ASSIGN_OR_RETURN(const Integers axes, AxesOr(call.Ints("axes"), x.rank(), x.rank()));
  if (axes.empty() || (sizes.empty() ? scales.size() : sizes.size()) != axes.size())
    return Refusal("needs a scale or a size for each axis");
  if (axes[0] == 0) FollowBatch(call, sizes);
  std::vector<Resizing> resizings(axes.size(), conventions);
  for (size_t i = 0; i < axes.size(); ++i) {
    Resizing& axis = resizings[i];
    axis.from = x.shape[axes[i]];
    axis.numerator = sizes.empty() ? scales[i] : static_cast<double>(sizes[i]);
    axis.denominator = sizes.empty() ? 1 : static_cast<double>(axis.from);
    // In fp32, as the scale is: 0.7 is stored a little too small, and ten times it must still be 7.
    axis.to = sizes.empty()
                  ? Array::Whole(static_cast<float>(scales[i]) * static_cast<float>(axis.from))
                  : sizes[i];
  }
  const std::string policy = call.Text("keep_aspect_ratio_policy", "stretch");
  if (!sizes.empty() && policy != "stretch") KeepAspectRatio(policy == "not_larger", resizings);
  std::vector<std::optional<Resizing>> by_axis(x.rank());
  for (size_t i = 0; i < axes.size(); ++i) by_axis[axes[i]] = resizings[i];
  return call.to.Resize(x, by_axis);
}

}  // namespace

void AddOnnxMovements(OnnxOperators& operators) {
  operators["Identity"] = {[](Call call) { return call[0]; }};
  operators["Reshape"] = {Reshape};
  operators["Flatten"] = {Flatten};
  operators["Squeeze"] = {Squeeze};
  operators["Unsqueeze"] = {Unsqueeze};
  operators["Transpose"] = {Transpose};
  operators["Concat"] = {[](Call call) { return call.to.Concat(call.All(), call.Int("axis", 1)); },
                         1, OnnxOperator::kAll};
  operators["Slice"] = {Slice};
  operators["Split"] = {Split};
  operators["Gather"] = {Gather, 2, 2};
  operators["Expand"] = {Expand, 2};
  operators["Tile"] = {Tile, 2};
  operators["Pad"] = {Pad};
  operators["Resize"] =
      operators["Upsample"] = {Resize, 1, 1, [](const OnnxAttributes& attributes) {
                                 return absl::StrCat(ConventionsOf(attributes).Check().message());
                               }};
}

}  // namespace zooparity
