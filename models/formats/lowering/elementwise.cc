#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_replace.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formula.h"
#include "models/formats/lowering/lowering.h"
#include "models/formats/tensors/array_math.h"

namespace zooparity {
namespace {

using Arithmetic = Lowering::Arithmetic;

constexpr double kLargestFloat = std::numeric_limits<float>::max();
constexpr double kHuge = -3e38;

double Combined(Arithmetic arithmetic, double a, double b) {
  switch (arithmetic) {
    case Arithmetic::kAdd:
      return a + b;
    case Arithmetic::kSubtract:
      return a - b;
    case Arithmetic::kMultiply:
      return a * b;
    case Arithmetic::kDivide:
      break;
  }
  return a / b;
}

// A number of a formula, and no weight; see NodeOf.
bool IsNumber(const Value& value) {
  return value.constant && value.constant->size() == 1 &&
         (value.weight.empty() || value.role == Declaration::Role::kBuffer ||
          (value.rank() == 0 && value.role != Declaration::Role::kParameter));
}

// Joins neighbouring axes along which `part` is repeated, or is not, until a node can hold them.
absl::Status MergeAxes(Shape& whole, Shape& part) {
  for (size_t axis = whole.size(); whole.size() > 4 && axis-- > 1;) {
    const int64_t merged = part[axis - 1] * part[axis];
    if (merged != 1 && merged != whole[axis - 1] * whole[axis]) continue;
    for (Shape* shape : {&whole, &part}) {
      (*shape)[axis - 1] *= (*shape)[axis];
      shape->erase(shape->begin() + static_cast<int64_t>(axis));
    }
  }
  if (whole.size() > 4)
    return Refusal("spreading ", Describe(part), " over ", Describe(whole), " is not supported");
  return absl::OkStatus();
}

}  // namespace

bool IsMask(const Array& array) {
  return !array.integral() &&
         std::ranges::any_of(*array.floats, [](float number) { return number < kHuge; });
}

Lowering::Result Lowering::Apply(Opcode opcode, const Value& x, const Attributes& attributes) {
  if (ElementCount(x.shape) == 0) return x;
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x));
  return Made(graph_->Apply(Name(), opcode, input, attributes), x.shape);
}

Lowering::Result Lowering::Activate(const Value& x, Activation::Function function, double alpha,
                                    double beta) {
  if (std::isnan(alpha) || std::isnan(beta)) return Refusal("has NaN for an attribute");
  if (ElementCount(x.shape) == 0) return x;
  alpha = std::clamp(alpha, -kLargestFloat, kLargestFloat);
  beta = std::clamp(beta, -kLargestFloat, kLargestFloat);
  // Where its limits cross, a clip gives the upper one.
  if (function == Activation::CLIP) alpha = std::min(alpha, beta);
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x));
  return Made(graph_->Activate(Name(), input, function, alpha, beta), x.shape);
}

Lowering::Result Lowering::ParametricRelu(const Value& x, const Value& slope) {
  std::vector<Value> halves(2);
  {
    const Helping helping(*this, "part");
    ASSIGN_OR_RETURN(halves[0], Relu(x));
    ASSIGN_OR_RETURN(halves[1], Combine(Arithmetic::kSubtract, x, halves[0]));
    ASSIGN_OR_RETURN(halves[1], Combine(Arithmetic::kMultiply, halves[1], slope));
  }
  return Sum(halves);
}

Lowering::Result Lowering::Dropout(const Value& x, double share) {
  if (std::isnan(share) || share < 0 || share >= 1)
    return Refusal("cannot drop a share of ", share);
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x));
  return Made(graph_->Dropout(Name(), input, share), x.shape);
}

Lowering::Result Lowering::Scale(const Value& x, double factor) {
  if (factor == 1) return x;
  if (!(std::abs(factor) <= kLargestFloat)) return Refusal("cannot multiply by ", factor);
  ASSIGN_OR_RETURN(const NodeId input, NodeOf(x));
  const NodeId node = graph_->Add(Name(), {input}, {factor});
  graph_->node(node).family = "multiply";
  return Made(node, x.shape);
}

Lowering::Result Lowering::Fold(const std::vector<Value>& operands, bool integral,
                                const std::function<double(std::span<const double>)>& compute) {
  Shape shape;
  for (const Value& operand : operands) {
    if (!operand.constant) return Refusal("is supported only on constants and shapes");
    ASSIGN_OR_RETURN(shape, BroadcastShape(shape, operand.shape));
  }
  std::vector<Array> arrays;
  Value folded{.shape = shape, .form = Value::Form::kComputed};
  for (const Value& operand : operands) {
    RETURN_IF_ERROR(allowance_.Take(shape));
    arrays.push_back(Expanded(operand.array(), shape));
    if (IsNumber(operand)) Hold(operand);
    // It is a buffer only if all its weights are.
    if (!IsNumber(operand) && !operand.weight.empty() &&
        (folded.weight.empty() || folded.role == Declaration::Role::kBuffer)) {
      folded.weight = operand.weight;
      folded.role = operand.role;
    }
  }
  for (const Value& operand : operands) {
    if (operand.weight != folded.weight) Freeze(operand);
  }
  std::vector<double> numbers(arrays.size());
  folded.constant = Array::Make(shape, integral, [&](int64_t i) {
    std::ranges::transform(arrays, numbers.begin(), [i](const Array& array) { return array[i]; });
    return compute(numbers);
  });
  return folded;
}

// The lowest float becomes half of kMinusInfinity, since two of it add up to minus infinity.
Lowering::Result Lowering::Tamed(const Value& value) {
  if (!value.constant || !IsMask(*value.constant)) return value;
  changes_.Add(Changes::Kind::kHugeMask, layer_);
  return Fold({Value::Of(value.array())}, /*integral=*/false, [&](std::span<const double> x) {
    if (std::isinf(x[0]) && x[0] < 0) return kMinusInfinity;
    return x[0] < kHuge ? kMinusInfinity / 2 : x[0];
  });
}

Lowering::Result Lowering::Compute(const std::string& formula, const std::vector<Value>& operands,
                                   const std::string& family) {
  ASSIGN_OR_RETURN(const Formula words, ParseFormula(formula, static_cast<int>(operands.size())));
  if (std::ranges::all_of(operands, [](const Value& each) { return each.constant.has_value(); })) {
    // Whole numbers may be too large for fp32.
    return Fold(operands, operands.back().integral(), [&](std::span<const double> x) {
      return Evaluate(words, [&](int input) { return x[input]; });
    });
  }
  Shape shape;
  for (const Value& operand : operands) {
    ASSIGN_OR_RETURN(shape, BroadcastShape(shape, operand.shape));
  }
  // A single number becomes a word of the formula.
  std::map<std::string, std::string> renamed;
  std::vector<NodeId> nodes;
  for (const Value& given : operands) {
    ASSIGN_OR_RETURN(Value operand, Tamed(given));
    std::string& word = renamed[absl::StrCat("x", renamed.size())];
    if (IsNumber(operand)) {
      if (!operand.constant->IsFinite()) return Refusal("has NaN or infinity for an operand");
      Hold(operand);
      word = NumberWord((*operand.constant)[0]);
      continue;
    }
    const Helping helping(*this, "expand");
    ASSIGN_OR_RETURN(operand, Expand(operand, shape));
    word = absl::StrCat("x", nodes.size());
    ASSIGN_OR_RETURN(nodes.emplace_back(), NodeOf(operand, NodeShape(shape)));
  }
  return Made(graph_->Compute(Name(), absl::StrReplaceAll(formula, renamed), nodes, family), shape);
}

Lowering::Result Lowering::Combine(Arithmetic arithmetic, const Value& a, const Value& b) {
  if (a.constant && b.constant) {
    return Fold({a, b}, a.constant->integral() && b.constant->integral(),
                [=](std::span<const double> x) { return Combined(arithmetic, x[0], x[1]); });
  }
  ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(a.shape, b.shape));
  if (arithmetic == Arithmetic::kMultiply && IsNumber(a)) return Combine(arithmetic, b, a);
  if (arithmetic >= Arithmetic::kMultiply && IsNumber(b)) {
    Hold(b);
    Value spread = a;
    spread.shape = shape;
    return Scale(spread, Combined(arithmetic, 1, (*b.constant)[0]));
  }
  if (arithmetic == Arithmetic::kAdd || arithmetic == Arithmetic::kMultiply)
    return CombineNodes(arithmetic == Arithmetic::kMultiply, a, b);
  if (arithmetic == Arithmetic::kDivide && b.constant && b.role == Declaration::Role::kParameter) {
    ASSIGN_OR_RETURN(const NodeId divisor, NodeOf(b));
    return Combine(arithmetic, a, {b.shape, divisor});
  }
  Value inverse;
  if (arithmetic == Arithmetic::kDivide && !b.constant) {
    if (ElementCount(b.shape) == ElementCount(shape)) return Compute("x0 x1 /", {a, b}, "divide");
    const Helping helping(*this, "reciprocal");
    ASSIGN_OR_RETURN(inverse, Compute("1 x0 /", {b}, "reciprocal"));
  } else if (arithmetic == Arithmetic::kDivide) {
    ASSIGN_OR_RETURN(
        inverse, Fold({b}, /*integral=*/false, [](std::span<const double> x) { return 1 / x[0]; }));
    // Training the reciprocal would be another step than training the divisor.
    Hold(b);
    inverse = Value::Of(inverse.array());
  } else {
    const Helping helping(*this, "negate");
    ASSIGN_OR_RETURN(inverse, Combine(Arithmetic::kMultiply, b, Value::Of(Array::Scalar(-1))));
    inverse.form = std::max(b.form, Value::Form::kReordered);
  }
  return CombineNodes(arithmetic == Arithmetic::kDivide, a, inverse);
}

Lowering::Result Lowering::CombineNodes(bool multiply, const Value& a, const Value& b) {
  ASSIGN_OR_RETURN(const Shape shape, BroadcastShape(a.shape, b.shape));
  RETURN_IF_ERROR(CheckComputedShape(shape));
  const auto is_whole = [&](const Value& value) {
    return ElementCount(value.shape) == ElementCount(shape);
  };
  // A residual sum of volumes stays in their layout.
  if (!multiply && a.node && b.node && a.shape == b.shape && graph_->shape(*a.node) == shape &&
      graph_->shape(*b.node) == shape)
    return Made(graph_->Add(Name(), {*a.node, *b.node}), shape);
  if (is_whole(b) && (!is_whole(a) || (b.node && !a.node))) return CombineNodes(multiply, b, a);
  // A constant that meets the raw input is preprocessing.
  const bool may_learn = HasWeightsBehind(a) && HasWeightsBehind(b);
  Value first = a;
  if (!is_whole(a)) {
    const Helping helping(*this, "expand");
    ASSIGN_OR_RETURN(const NodeId node, NodeOf(a, NodeShape(a.shape), may_learn));
    ASSIGN_OR_RETURN(first, Expand({a.shape, node}, shape));
  }
  Shape whole = Ranked(shape, 1), part = Ranked(b.shape, whole.size());
  RETURN_IF_ERROR(MergeAxes(whole, part));
  ASSIGN_OR_RETURN(const NodeId x, NodeOf(first, whole, may_learn));
  ASSIGN_OR_RETURN(const NodeId operand, NodeOf(b, part, may_learn));
  if (multiply) return Made(graph_->Multiply(Name(), x, operand), shape);
  return Made(
      part == whole ? graph_->Add(Name(), {x, operand}) : graph_->BroadcastAdd(Name(), x, operand),
      shape);
}

Lowering::Result Lowering::Sum(const std::vector<Value>& terms) {
  if (terms.empty()) return Refusal("has nothing to add");
  Value sum = terms[0];
  if (terms.size() > 1 && std::ranges::all_of(terms, [&](const Value& term) {
        return term.node && term.shape == sum.shape;
      })) {
    std::vector<NodeId> nodes(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      ASSIGN_OR_RETURN(nodes[i], NodeOf(terms[i], NodeShape(sum.shape)));
    }
    return Made(graph_->Add(Name(), nodes), sum.shape);
  }
  for (const Value& term : std::span(terms).subspan(1)) {
    ASSIGN_OR_RETURN(sum, Combine(Arithmetic::kAdd, sum, term));
  }
  return sum;
}

}  // namespace zooparity
