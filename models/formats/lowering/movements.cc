#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "absl/strings/str_join.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/lowering.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

// A part of the weight, or the weight joined to others.
Value Computed(const Value& x, const Array& array) {
  return {.shape = array.shape,
          .constant = array,
          .weight = x.weight,
          .role = x.role,
          .form = Value::Form::kComputed};
}

// Follows the weight `x` through a transposition that is no identity.
Value WithTransposedForm(Value x) {
  using enum Value::Form;
  const int64_t rows_before = std::exchange(x.transposed_rows, 0);
  if (x.rank() == 2 && x.form == kStored) {
    x.form = kTransposed;
    x.transposed_rows = x.shape[0];
  } else if (x.rank() == 2 && x.form == kTransposed && rows_before == x.shape[1]) {
    x.form = kStored;
  } else {
    x.form = std::max(x.form, kReordered);
  }
  return x;
}

// For each axis, whether it is among `axes`. None means all.
absl::StatusOr<std::vector<bool>> Marked(const std::vector<int64_t>& axes, int rank) {
  std::vector<bool> marked(rank, axes.empty());
  for (const int64_t axis : axes) {
    ASSIGN_OR_RETURN(const int index, AxisOf(axis, rank));
    marked[index] = true;
  }
  return marked;
}

Shape Without(const Shape& shape, const std::vector<bool>& dropped) {
  Shape kept;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!dropped[axis]) kept.push_back(shape[axis]);
  }
  return kept;
}

// Joins the axes that a transposition keeps together, and drops those of length 1.
void MergeAxes(Shape& shape, std::vector<int>& order) {
  for (int i = static_cast<int>(order.size()) - 1; i >= 0 && order.size() > 4; --i) {
    const int axis = order[i];
    const bool follows = i > 0 && order[i - 1] == axis - 1;
    if (!follows && shape[axis] != 1) continue;
    if (follows) shape[axis - 1] *= shape[axis];
    shape.erase(shape.begin() + axis);
    order.erase(order.begin() + i);
    for (int& other : order) other -= other > axis ? 1 : 0;
  }
}

}  // namespace

Lowering::Result Lowering::Reshape(const Value& x, Shape shape) {
  const std::string asked = Describe(shape);
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  RETURN_IF_ERROR(CheckShape(shape, std::numeric_limits<int32_t>::max()));
  if (open != shape.end())
    *open = ElementCount(x.shape) / std::max<int64_t>(ElementCount(shape), 1);
  if (ElementCount(shape) != ElementCount(x.shape))
    return Refusal("cannot reshape ", Describe(x.shape), " to ", asked);
  Value reshaped = x;
  reshaped.shape = shape;

  if (!x.node || graph_->shape(*x.node) == NodeShape(shape)) return reshaped;
  return Made(graph_->Reshape(Name(), *x.node, NodeShape(shape)), shape);
}

Lowering::Result Lowering::RotateAxes(const Value& x, int64_t first, int64_t middle, int64_t end) {
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + first, order.begin() + middle, order.begin() + end);
  return Transpose(x, order);
}

Lowering::Result Lowering::Transpose(const Value& x, const std::vector<int64_t>& order) {
  std::vector<int> axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, std::vector<int64_t>(axes.begin(), axes.end()))) {
    return Refusal("cannot order the axes of ", Describe(x.shape), " as ",
                   absl::StrJoin(order, ", "));
  }
  if (std::ranges::is_sorted(order)) return x;
  axes.assign(order.begin(), order.end());
  const Shape result = Permuted(x.shape, axes);
  if (!x.node) {
    Value weight = WithTransposedForm(x);
    weight.shape = result;
    // Seeded values are as good in one order as in another.
    if (!x.constant) return weight;
    RETURN_IF_ERROR(allowance_.Take(result));
    weight.constant = Transposed(x.array(), axes);
    return weight;
  }
  Shape shape = x.shape;
  MergeAxes(shape, axes);
  if (axes.size() > 4) {
    // One axis moves to its place first, which takes four. Fewer are then out of order.
    std::vector<int64_t> first(order.size()), rest(order.size());
    std::iota(first.begin(), first.end(), 0);
    const auto place = std::ranges::mismatch(order, first).in1 - order.begin();
    std::rotate(first.begin() + place, first.begin() + order[place],
                first.begin() + order[place] + 1);
    std::ranges::transform(order, rest.begin(), [&](int64_t axis) {
      return std::ranges::find(first, axis) - first.begin();
    });
    Value moved;
    {
      const Helping helping(*this, "part");
      ASSIGN_OR_RETURN(moved, Transpose(x, first));
    }
    return Transpose(moved, rest);
  }
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x, shape));
  return Made(graph_->Transpose(Name(), input, axes), result);
}

Lowering::Result Lowering::Concat(const std::vector<Value>& parts, int64_t axis) {
  if (parts.empty()) return Refusal("has nothing to join");
  ASSIGN_OR_RETURN(const int along, AxisOf(axis, parts[0].rank()));
  if (parts.size() == 1) return parts[0];
  Shape shape = parts[0].shape;
  shape[along] = 0;
  std::vector<Array> arrays;
  for (const Value& part : parts) {
    Shape others = part.shape;
    if (others.size() == shape.size()) others[along] = shape[along] += part.shape[along];
    if (others != shape)
      return Refusal("cannot join ", Describe(part.shape), " to ", Describe(parts[0].shape),
                     " along axis ", along);
    if (part.constant) arrays.push_back(part.array());
  }
  if (arrays.size() == parts.size()) {
    RETURN_IF_ERROR(allowance_.Take(shape));
    return Computed(parts[0], Joined(arrays, along, shape));
  }
  std::vector<NodeId> nodes;
  for (const Value& part : parts) {
    if (part.shape[along] == 0) continue;
    ASSIGN_OR_RETURN(nodes.emplace_back(),
                     NodeOf(part, along == 1 ? NodeShape(part.shape) : Around(part.shape, along)));
  }
  RETURN_IF_ERROR(CheckComputedShape(shape));
  return Made(graph_->Concat(Name(), nodes), shape);
}

Lowering::Result Lowering::Expand(const Value& x, const Shape& shape) {
  ASSIGN_OR_RETURN(const Shape whole, BroadcastShape(x.shape, shape));
  if (x.constant &&
      (x.weight.empty() || (x.rank() == 0 && x.role != Declaration::Role::kParameter))) {
    Hold(x);
    RETURN_IF_ERROR(allowance_.Take(whole));
    return Value::Of(Expanded(x.array(), whole));
  }
  RETURN_IF_ERROR(CheckComputedShape(whole));
  ASSIGN_OR_RETURN(const NodeId node, NodeOf(x));
  const Value ranked{Ranked(x.shape, whole.size()), node};
  std::vector<AxisMap> maps(whole.size());
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (ranked.shape[axis] == whole[axis]) continue;
    RETURN_IF_ERROR(AllowTaps(whole[axis]));
    maps[axis] = Picking(Picks(whole[axis], 0));
  }
  return Resample(ranked, maps, "expand");
}

Lowering::Result Lowering::Slice(const Value& x, int64_t axis, int64_t start, int64_t end,
                                 int64_t step) {
  ASSIGN_OR_RETURN(const int along, AxisOf(axis, x.rank()));
  if (step == 0) return Refusal("has a step of 0");
  const int64_t length = x.shape[along], before = step < 0 ? 1 : 0;
  RETURN_IF_ERROR(AllowTaps(length));
  start = std::min(std::max<int64_t>(start < 0 ? start + length : start, 0), length - before);
  end = std::clamp(end < 0 ? end + length : end, -before, length - before);
  step = std::clamp(step, -length - 1, length + 1);
  Picks picks;
  for (int64_t i = start; step > 0 ? i < end : i > end; i += step) picks.push_back(i);
  if (std::ssize(picks) == length && step > 0) return x;
  if (!x.node || along != 1 || step != 1 || picks.empty()) return Pick(x, along, picks, "slice");
  Shape shape = x.shape;
  shape[1] = end - start;
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x, NodeShape(x.shape)));
  return Made(graph_->Slice(Name(), input, start, shape[1]), shape);
}

Lowering::Result Lowering::Pick(const Value& x, int axis, const Picks& picks,
                                const std::string& family) {
  Shape shape = x.shape;
  shape[axis] = std::ssize(picks);
  if (x.constant) {
    RETURN_IF_ERROR(allowance_.Take(shape));
    return Computed(x, Picked(x.array(), axis, picks));
  }
  // No node is empty, but a concatenation may leave this out.
  if (picks.empty()) return Value::Of(Array::Make(shape, x.integral(), std::identity()));
  RETURN_IF_ERROR(CheckComputedShape(shape));
  RETURN_IF_ERROR(AllowTaps(shape[axis]));
  std::vector<AxisMap> maps(x.rank());
  maps[axis] = Picking(picks);
  return Resample(x, maps, family);
}

Lowering::Result Lowering::Pad(const Value& x, const std::vector<int64_t>& amounts, Border border,
                               double fill) {
  if (amounts.size() != 2 * x.shape.size())
    return Refusal("has ", amounts.size(), " amounts for ", x.rank(), " axes");
  RETURN_IF_ERROR(CheckComputedShape(x.shape));
  std::vector<AxisMap> maps(x.rank());
  // 1 where the result is not padding.
  Value inside =
      Value::Of(Array::Make(Shape(x.rank(), 1), false, [](int64_t /*index*/) { return 1; }));
  const bool is_filled = border == Border::kZero && fill != 0;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t before = Array::Whole(static_cast<double>(amounts[axis])),
                  after = Array::Whole(static_cast<double>(amounts[x.rank() + axis]));
    if (before == 0 && after == 0) continue;
    if (before + x.shape[axis] + after < 1) return Refusal("crops away all of axis ", axis);
    RETURN_IF_ERROR(AllowTaps(before + x.shape[axis] + after));
    Picks picks = Padding(x.shape[axis], before, after, border);
    maps[axis] = Picking(picks);
    if (!is_filled) continue;
    for (int64_t& pick : picks) pick = std::min<int64_t>(pick, 0);
    ASSIGN_OR_RETURN(inside, Pick(inside, axis, picks, ""));
  }
  ASSIGN_OR_RETURN(Value padded, Resample(x, maps, "pad"));
  if (!is_filled) return padded;
  // Minus infinity comes before max pooling, where the lowest number does as well and can be
  // audited.
  fill = std::clamp<double>(fill, std::numeric_limits<float>::lowest(),
                            std::numeric_limits<float>::max());
  ASSIGN_OR_RETURN(const Value filling, Fold({inside}, false, [=](std::span<const double> one) {
                     return one[0] == 0 ? fill : 0;
                   }));
  const Helping helping(*this, "fill");
  return Combine(Arithmetic::kAdd, padded, filling);
}

Lowering::Result Lowering::Resample(const Value& x, const std::vector<AxisMap>& maps,
                                    const std::string& family) {
  if (std::ranges::all_of(maps, &AxisMap::empty)) return x;
  Value result = x;
  ASSIGN_OR_RETURN(result.node, NodeOf(x));
  result.constant.reset();
  const Value input = result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (maps[axis].empty()) continue;
    // The gradient's map has an entry for each position of the input.
    RETURN_IF_ERROR(AllowTaps(x.shape[axis]));
    Shape shape = result.shape;
    shape[axis] = std::ssize(maps[axis]);
    RETURN_IF_ERROR(CheckComputedShape(shape));
    if (x.rank() > 4) {
      ASSIGN_OR_RETURN(const NodeId node, NodeOf(result, Around(result.shape, axis)));
      ASSIGN_OR_RETURN(result,
                       Made(graph_->Resample(Name(), node, {{}, maps[axis], {}}, family), shape));
    }
    result.shape = shape;
  }
  if (x.rank() > 4) return result;
  ASSIGN_OR_RETURN(const NodeId node, NodeOf(input, x.shape));
  return Made(graph_->Resample(Name(), node, maps, family), result.shape);
}

Lowering::Result Lowering::Resize(const Value& x,
                                  const std::vector<std::optional<Resizing>>& axes) {
  RETURN_IF_ERROR(CheckComputedShape(x.shape));
  std::vector<AxisMap> maps(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const std::optional<Resizing>& resizing = axes[axis];
    if (!resizing || resizing->numerator == resizing->denominator) continue;
    if (resizing->to < 1) return Refusal("leaves nothing of axis ", axis);
    RETURN_IF_ERROR(AllowTaps(resizing->to));
    RETURN_IF_ERROR(AllowTaps(resizing->to * resizing->TapsPerPosition()));
    maps[axis] = resizing->Map();
  }
  return Resample(x, maps, "resize");
}

Lowering::Result Lowering::Squeeze(const Value& x, const std::vector<int64_t>& axes) {
  ASSIGN_OR_RETURN(std::vector<bool> dropped, Marked(axes, x.rank()));
  for (int axis = 0; axes.empty() && axis < x.rank(); ++axis) dropped[axis] = x.shape[axis] == 1;
  return Reshape(x, Without(x.shape, dropped));
}

Lowering::Result Lowering::Reduce(Reduction kind, const Value& x, const std::vector<int64_t>& axes,
                                  bool keep_axes) {
  RETURN_IF_ERROR(CheckComputedShape(x.shape));
  ASSIGN_OR_RETURN(const std::vector<bool> reduced, Marked(axes, x.rank()));
  // A folded square must not be trained: it could turn negative, and its sum may go under a root.
  const bool folds = x.constant && (x.weight.empty() || x.form == Value::Form::kComputed);
  ASSIGN_OR_RETURN(Value y,
                   folds ? FoldReduction(kind, x, reduced) : ReduceKeepingAxes(kind, x, reduced));
  if (!keep_axes) y.shape = Without(y.shape, reduced);
  return y;
}

Lowering::Result Lowering::FoldReduction(Reduction kind, const Value& x,
                                         const std::vector<bool>& reduced) {
  Shape shape = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis) shape[axis] = reduced[axis] ? 1 : shape[axis];
  Shape strides = StridesOf(shape);
  for (int axis = 0; axis < x.rank(); ++axis) strides[axis] = reduced[axis] ? 0 : strides[axis];
  RETURN_IF_ERROR(allowance_.Take(x.shape));
  const bool is_max = kind == Reduction::kMax;
  const Array terms = x.array();
  std::vector<double> results(ElementCount(shape), is_max ? -INFINITY : 0);
  ForEachStrided(x.shape, strides, [&](int64_t i, int64_t at) {
    results[at] = is_max ? std::max(results[at], terms[i]) : results[at] + terms[i];
  });
  const int64_t divisor = kind == Reduction::kMean ? terms.size() / std::ssize(results) : 1;
  return Computed(x, Array::Make(shape, terms.integral(), [&](int64_t i) {
                    return results[i] / static_cast<double>(divisor);
                  }));
}

Lowering::Result Lowering::ReduceKeepingAxes(Reduction kind, const Value& x,
                                             const std::vector<bool>& reduced) {
  const bool mean = kind == Reduction::kMean;
  if (kind != Reduction::kSum && (reduced == std::vector{false, false, true, true} ||
                                  reduced == std::vector{false, false, true, true, true}))
    return GlobalPool(mean ? Pooling::kAverage : Pooling::kMax, x);
  if (kind == Reduction::kMax) {
    Value y = x;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!reduced[axis]) continue;
      Shape shape = y.shape;
      y.shape = Ranked(Around(shape, axis), 4);
      ASSIGN_OR_RETURN(y, Pool(Pooling::kMax, y, {{.size = std::exchange(shape[axis], 1)}, {}}));
      y.shape = shape;
    }
    return y;
  }
  std::vector<AxisMap> maps(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis]) continue;
    const int64_t length = x.shape[axis];
    RETURN_IF_ERROR(AllowTaps(length));
    maps[axis].resize(1);
    for (int64_t i = 0; i < length; ++i)
      maps[axis][0].push_back({i, mean ? 1 / static_cast<double>(length) : 1});
  }
  return Resample(x, maps, mean ? "mean" : "sum");
}

}  // namespace zooparity
