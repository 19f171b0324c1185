#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formula.h"
#include "models/formats/lowering/lowering.h"
#include "models/formats/tensors/array_math.h"

// The normalisations whose statistics are each of one sample.

namespace zooparity {
namespace {

absl::Status CheckEpsilon(double epsilon) {
  return epsilon >= 0 && epsilon < 1e30 ? absl::OkStatus() : Refusal("its epsilon is out of range");
}

}  // namespace

Lowering::Result Lowering::LayerNorm(const Value& x, int64_t axis,
                                     const std::optional<Value>& gamma,
                                     const std::optional<Value>& beta, double epsilon) {
  RETURN_IF_ERROR(CheckEpsilon(epsilon));
  ASSIGN_OR_RETURN(const int first, AxisOf(axis, x.rank()));
  const Shape normalized(x.shape.begin() + first, x.shape.end());
  const auto fits_kernel = [&](const std::optional<Value>& value) {
    return !value || Ranked(value->shape, x.rank()) == Ranked(normalized, x.rank());
  };
  if (!fits_kernel(gamma) || !fits_kernel(beta)) {
    ASSIGN_OR_RETURN(Value y, LayerNorm(x, axis, std::nullopt, std::nullopt, epsilon));
    const Helping helping(*this, "affine");
    ASSIGN_OR_RETURN(y, gamma ? Combine(Arithmetic::kMultiply, y, *gamma) : y);
    return beta ? Combine(Arithmetic::kAdd, y, *beta) : y;
  }
  const int64_t length = ElementCount(normalized);
  ASSIGN_OR_RETURN(const NodeId rows, NodeOf(x, {Around(x.shape, first)[0], length}));
  const NodeId node = graph_->LayerNorm(Name(), rows, epsilon);
  RETURN_IF_ERROR(allowance_.Take({2, length}));
  const auto all = [&](double number) {
    return Value::Of(Expanded(Array::Scalar(number), {length}));
  };
  RETURN_IF_ERROR(BindAll(node, {gamma ? *gamma : all(1), beta ? *beta : all(0)}));
  return Made(node, x.shape);
}

Lowering::Result Lowering::RmsNorm(const Value& x, int64_t axis, const Value& gamma,
                                   double epsilon) {
  RETURN_IF_ERROR(CheckEpsilon(epsilon));
  ASSIGN_OR_RETURN(const int first, AxisOf(axis, x.rank()));
  std::vector<int64_t> axes;
  for (int each = first; each < x.rank(); ++each) axes.push_back(each);
  Value y;
  {
    const Helping helping(*this, "part");
    ASSIGN_OR_RETURN(y, Combine(Arithmetic::kMultiply, x, x));
    ASSIGN_OR_RETURN(y, Reduce(Reduction::kMean, y, axes, /*keep_axes=*/true));
    ASSIGN_OR_RETURN(y, Compute("1 x0 " + NumberWord(epsilon) + " + sqrt /", {y}, "rsqrt"));
    ASSIGN_OR_RETURN(y, Combine(Arithmetic::kMultiply, x, y));
  }
  return Combine(Arithmetic::kMultiply, y, gamma);
}

Lowering::Result Lowering::GroupNorm(const Value& x, int64_t groups, const Value& gamma,
                                     const Value& beta, double epsilon) {
  RETURN_IF_ERROR(CheckEpsilon(epsilon));
  if (x.rank() < 2 || groups < 1 || x.shape[1] % groups != 0)
    return Refusal("cannot divide the channels of ", Describe(x.shape), " into ", groups,
                   " groups");
  const Shape around = Around(x.shape, 1);
  ASSIGN_OR_RETURN(const NodeId input,
                   NodeOf(x, {around[0], groups, around[1] / groups, around[2]}));
  const NodeId node = graph_->GroupNorm(Name(), input, epsilon);
  std::vector<Value> affine = {gamma, beta};
  // Before opset 21, ONNX has one number for each group.
  for (Value& value : affine) {
    if (value.shape != Shape{groups} || groups == around[1]) continue;
    Picks picks(around[1]);
    for (int64_t c = 0; c < around[1]; ++c) picks[c] = c / (around[1] / groups);
    ASSIGN_OR_RETURN(value, Pick(value, 0, picks, "repeat"));
  }
  RETURN_IF_ERROR(BindAll(node, affine));
  return Made(node, x.shape);
}

}  // namespace zooparity
