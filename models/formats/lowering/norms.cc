#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/lowering.h"
#include "models/formats/tensors/array_math.h"

// The normalisations whose statistics are each of one sample.

namespace zooparity {
namespace {

absl::Status CheckEpsilon(double epsilon) {
  return epsilon >= 0 && epsilon < 1e30 ? absl::OkStatus() : Refusal("its epsilon is out of range");
}

// The axes from `first` on make up a row.
Shape RowsFrom(const Shape& shape, int first) {
  return {Around(shape, first)[0], ElementCount(std::span(shape).subspan(first))};
}

// Whether a scale or a shift is absent, or is stored and has one value for each element of a row.
bool FitsKernel(const std::optional<Value>& value, const Value& x, int first) {
  const Shape row(x.shape.begin() + first, x.shape.end());
  return !value || (!value->node && Ranked(value->shape, x.rank()) == Ranked(row, x.rank()));
}

Value All(double number, int64_t length) {
  return Value::Of(Expanded(Array::Scalar(number), {length}));
}

}  // namespace

Lowering::Result Lowering::LayerNorm(const Value& x, int64_t axis,
                                     const std::optional<Value>& gamma,
                                     const std::optional<Value>& beta, double epsilon) {
  RETURN_IF_ERROR(CheckEpsilon(epsilon));
  ASSIGN_OR_RETURN(const int first, AxisOf(axis, x.rank()));
  if (!FitsKernel(gamma, x, first) || !FitsKernel(beta, x, first)) {
    ASSIGN_OR_RETURN(Value y, LayerNorm(x, axis, std::nullopt, std::nullopt, epsilon));
    const Helping helping(*this, "affine");
    ASSIGN_OR_RETURN(y, gamma ? Combine(Arithmetic::kMultiply, y, *gamma) : y);
    return beta ? Combine(Arithmetic::kAdd, y, *beta) : y;
  }
  const Shape matrix = RowsFrom(x.shape, first);
  ASSIGN_OR_RETURN(const NodeId rows, NodeOf(x, matrix));
  const NodeId node = graph_->LayerNorm(Name(), rows, epsilon);
  RETURN_IF_ERROR(allowance_.Take({2, matrix[1]}));
  RETURN_IF_ERROR(
      BindAll(node, {gamma ? *gamma : All(1, matrix[1]), beta ? *beta : All(0, matrix[1])}));
  return Made(node, x.shape);
}

Lowering::Result Lowering::RmsNorm(const Value& x, int64_t axis, const std::optional<Value>& gamma,
                                   double epsilon) {
  RETURN_IF_ERROR(CheckEpsilon(epsilon));
  ASSIGN_OR_RETURN(const int first, AxisOf(axis, x.rank()));
  if (!FitsKernel(gamma, x, first)) {
    ASSIGN_OR_RETURN(const Value y, RmsNorm(x, axis, std::nullopt, epsilon));
    const Helping helping(*this, "affine");
    return Combine(Arithmetic::kMultiply, y, *gamma);
  }
  const Shape matrix = RowsFrom(x.shape, first);
  ASSIGN_OR_RETURN(const NodeId rows, NodeOf(x, matrix));
  const NodeId node = graph_->RmsNorm(Name(), rows, epsilon);
  RETURN_IF_ERROR(allowance_.Take({matrix[1]}));
  RETURN_IF_ERROR(Bind(gamma ? *gamma : All(1, matrix[1]), node, 0));
  return Made(node, x.shape);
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
