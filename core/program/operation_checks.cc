#include "core/program/operation_checks.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/program/formula.h"

namespace zooparity::operation_checks {
namespace {

double Size(const Shape& shape) { return static_cast<double>(ElementCount(shape)); }

// The channels that the inputs have beyond those of the output.
int64_t SpareChannels(const Operands& operands) {
  int64_t spare = -Nchw(operands.out[0]).c;
  for (const Shape& input : operands.in) spare += Nchw(input).c;
  return spare;
}

}  // namespace

bool AlwaysFits(const Operands& /*operands*/) { return true; }

bool ConvolutionFits(const Operands& operands) {
  const Shape &x = *operands.Find("nchw"), &weight = *operands.Find("kcrs"),
              &y = *operands.Find("nkpq");
  if (x.size() < 4 || weight.size() != x.size() || y.size() != x.size()) return false;
  if (x.size() == 4 && operands.attributes.window().has_depth()) return false;
  const auto is_absent_or = [&](const char* axes, int64_t channels) {
    return operands.Find(axes) == nullptr || Nchw(*operands.Find(axes)).n == channels;
  };
  const Shape* const addend = operands.Find(Role::kAddend);
  const int64_t groups = GroupsOf(operands.operation);
  return x[1] % groups == 0 && y[1] % groups == 0 && weight[0] == y[1] &&
         weight[1] == x[1] / groups && is_absent_or("k111", y[1]) && is_absent_or("c111", x[1]) &&
         (addend == nullptr || *addend == operands.out[0]) &&
         (!operands.attributes.has_activation() || ActivationFits(operands));
}

bool PoolingFits(const Operands& operands) {
  const Slides window = Slides::Of(operands.operation);
  const bool is_3d = operands.in[0].size() == 5;
  const auto is_alike = [&](const Shape& shape) { return (shape.size() == 5) == is_3d; };
  return std::ranges::all_of(operands.in, is_alike) && is_alike(operands.out[0]) &&
         (is_3d || !operands.attributes.window().has_depth()) && window.IsSound() &&
         !window.HasEmptyWindow(Nchw(operands.in[0]));
}

bool ActivationFits(const Operands& operands) {
  const Activation::Function function = operands.attributes.activation().function();
  return function != Activation::FUNCTION_UNSPECIFIED && Activation::Function_IsValid(function);
}

bool LrnFits(const Operands& operands) { return IsSound(operands.attributes.lrn()); }

bool MatricesFit(const Operands& operands) {
  const Attributes& attributes = operands.attributes;
  Shape a = operands.in[0], b = operands.in[1];
  if (a.size() != 3 || b.size() != 3 || (attributes.transpose_a() && attributes.transpose_b()))
    return false;
  if (attributes.transpose_a()) std::swap(a[1], a[2]);
  if (attributes.transpose_b()) std::swap(b[1], b[2]);
  const Shape *const addend = operands.Find(Role::kAddend), &y = operands.out[0];
  return a[2] == b[1] && y == Shape{a[0], a[1], b[2]} &&
         (addend == nullptr || (*addend == y && attributes.coefficients_size() == 2));
}

// The axes are samples, heads, positions and features.
bool AttentionFits(const Operands& operands) {
  const Nchw query(*operands.Find(Role::kQuery)), value(*operands.Find(Role::kValue));
  const int64_t n = query.n, heads = query.c;
  const auto have = [&](std::initializer_list<Role> roles, const Shape& shape) {
    return std::ranges::all_of(roles, [&](Role role) {
      return operands.Find(role) == nullptr || *operands.Find(role) == shape;
    });
  };
  const Shape* const mask = operands.Find(Role::kMask);
  return operands.attributes.coefficients_size() == 1 &&
         query.h % GroupsOf(operands.operation) == 0 &&
         have({Role::kQuery, Role::kDquery}, {n, heads, query.h, query.w}) &&
         have({Role::kKey, Role::kDkey}, {n, heads, value.h, query.w}) &&
         have({Role::kValue, Role::kDvalue}, {n, heads, value.h, value.w}) &&
         have({Role::kY, Role::kDy}, {n, heads, query.h, value.w}) &&
         have({Role::kLogSum}, {n, heads, query.h}) &&
         have({Role::kDropout}, {n, heads, query.h, value.h}) &&
         (mask == nullptr || BroadcastsTo(*mask, {n, heads, query.h, value.h}));
}

bool FormulaFits(const Operands& operands) {
  return ParseFormula(operands.attributes.formula(), operands.operation.inputs_size()).ok() &&
         BroadcastsTo(operands.out[0], operands.in[0]);
}

bool NormalizationFits(const Operands& operands) {
  const auto are_alike = [&](Role first, Role second) {
    const Shape *const a = operands.Find(first), *const b = operands.Find(second);
    return a == nullptr || b == nullptr || *a == *b;
  };
  const bool is_running_variance = operands.Find(Role::kVariance) != nullptr;
  return AllBroadcast(operands) && are_alike(Role::kGamma, Role::kBeta) &&
         are_alike(Role::kMean, Role::kInverseDeviation) &&
         are_alike(Role::kMean, Role::kVariance) && are_alike(Role::kMean, Role::kOther) &&
         (!is_running_variance || operands.attributes.coefficients_size() == 2);
}

bool PermutationFits(const Operands& operands) {
  const auto& permutation = operands.attributes.permutation();
  const std::vector<int> order(permutation.begin(), permutation.end());
  std::vector<int> axes(operands.in[0].size());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order, axes) &&
         Permuted(operands.in[0], order) == operands.out[0];
}

bool TablesFit(const Operands& operands) {
  const Attributes& attributes = operands.attributes;
  const Shape &x = operands.in[0], &y = operands.out[0];
  if (x.size() != y.size() || attributes.axis_tables_size() != std::ssize(x)) return false;
  for (int axis = 0; axis < std::ssize(x); ++axis) {
    const AxisTable& table = attributes.axis_tables(axis);
    if (table.ends().empty()) {
      if (x[axis] != y[axis]) return false;
      continue;
    }
    const auto is_inside = [&](int source) { return source >= 0 && source < x[axis]; };
    if (table.ends_size() != y[axis] || table.ends(0) < 0 ||
        !std::ranges::is_sorted(table.ends()) || *table.ends().rbegin() != table.sources_size() ||
        table.weights_size() != table.sources_size() ||
        !std::ranges::all_of(table.sources(), is_inside)) {
      return false;
    }
  }
  return true;
}

bool ConcatFits(const Operands& operands) { return SpareChannels(operands) == 0; }

bool SliceFits(const Operands& operands) {
  const int64_t first = operands.attributes.first_channel();
  return first >= 0 && first <= SpareChannels(operands);
}

bool ReshapeFits(const Operands& operands) {
  return ElementCount(operands.in[0]) == ElementCount(operands.out[0]);
}

bool FoldFits(const Operands& operands) { return operands.in[0] == operands.out[0]; }

bool HasCoefficientForEachInput(const Operands& operands) {
  return operands.attributes.coefficients_size() == operands.operation.inputs_size();
}

bool AllBroadcast(const Operands& operands) {
  const auto broadcasts = [&](const Shape& part) { return BroadcastsTo(part, operands.in[0]); };
  return std::ranges::all_of(operands.in, broadcasts) &&
         std::ranges::all_of(operands.out, broadcasts);
}

double CostByElement(const Operands& operands) {
  return std::max(Size(operands.in[0]), Size(operands.out[0]));
}

double CostOfFilters(const Operands& operands) {
  const Shape& weight = *operands.Find("kcrs");
  return 2 * Size(*operands.Find("nkpq")) * Size(weight) / static_cast<double>(Nchw(weight).n);
}

double CostOfMatrices(const Operands& operands) {
  return 2 * Size(operands.in[0]) * static_cast<double>(operands.out[0][2]);
}

// The forward pass has two matrix products, and the backward pass five.
double CostOfAttention(const Operands& operands) {
  const double products = operands.Find(Role::kDy) == nullptr ? 2 : 5;
  return 2 * products * Size(*operands.Find(Role::kQuery)) *
         static_cast<double>((*operands.Find(Role::kKey))[2]);
}

double CostAsStated(const Operands& operands) {
  return std::max(operands.attributes.arithmetic(), Size(operands.out[0]));
}

std::string RespellGrouped(const Operands& operands, std::string axes) {
  if (GroupsOf(operands.operation) > 1)
    std::ranges::replace_if(
        axes, [](char letter) { return letter == 'c' || letter == 'k'; }, '.');
  return axes;
}

std::string RespellMovement(const Operands& operands, std::string axes) {
  const Attributes& attributes = operands.attributes;
  if (operands.operation.opcode() == RESHAPE && Nchw(operands.in[0]).n == Nchw(operands.out[0]).n)
    axes[0] = 'n';
  // The fourth letter would stand for the axes after it too.
  const int spelt = operands.in[0].size() > 4 ? 3 : 4;
  for (int axis = 0; axis < spelt; ++axis) {
    if ((axis < attributes.permutation_size() && attributes.permutation(axis) == axis) ||
        (axis < attributes.axis_tables_size() && attributes.axis_tables(axis).ends().empty())) {
      axes[axis] = "nchw"[axis];
    }
  }
  return axes;
}

}  // namespace zooparity::operation_checks
