#include <algorithm>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/program/formula.h"
#include "models/formats/onnx/operators.h"

// The operators that work element by element and have no opcode of their own, and the reductions
// that are made of those.

namespace zooparity {
namespace {

using Call = const OnnxCall&;
using Reduction = Lowering::Reduction;
using Result = Lowering::Result;

// It overflows for no x.
constexpr const char* kSoftplus = "x0 0 max x0 abs neg exp 1 + log +";

struct Entry {
  const char* name;
  const char* family;
  int operands;
  // It may name the attributes below, as ALPHA and GAMMA.
  const char* formula;
  bool gives_truth = false;
  double alpha = 1, gamma = 1;
};

constexpr Entry kEntries[] = {
    {"Abs", "abs", 1, "x0 abs"},
    {"Sqrt", "sqrt", 1, "x0 sqrt"},
    {"Exp", "exp", 1, "x0 exp"},
    {"Log", "log", 1, "x0 log"},
    {"Erf", "erf", 1, "x0 erf"},
    {"Sin", "sin", 1, "x0 sin"},
    {"Cos", "cos", 1, "x0 cos"},
    {"Reciprocal", "reciprocal", 1, "1 x0 /"},
    {"Sign", "sign", 1, "0 x0 < x0 0 < -"},
    {"Softplus", "softplus", 1, kSoftplus},
    {"Softsign", "softsign", 1, "x0 x0 abs 1 + /"},
    {"Elu", "elu", 1, "0 x0 < x0 x0 0 <= x0 0 where exp 1 - ALPHA * where"},
    {"Celu", "celu", 1, "0 x0 < x0 x0 0 <= x0 0 where ALPHA / exp 1 - ALPHA * where"},
    {"Selu", "selu", 1, "0 x0 < x0 x0 0 <= x0 0 where exp 1 - ALPHA * where GAMMA *", false,
     1.67326319217681884765625, 1.05070102214813232421875},
    {"ThresholdedRelu", "threshold", 1, "ALPHA x0 < x0 0 where"},
    {"Where", "where", 3, "x0 x1 x2 where"},
    {"IsNaN", "comparison", 1, "x0 x0 == 0 ==", true},
    {"Equal", "comparison", 2, "x0 x1 ==", true},
    {"Less", "comparison", 2, "x0 x1 <", true},
    {"LessOrEqual", "comparison", 2, "x0 x1 <=", true},
    {"Greater", "comparison", 2, "x1 x0 <", true},
    {"GreaterOrEqual", "comparison", 2, "x1 x0 <=", true},
    {"Not", "logic", 1, "x0 0 ==", true},
    {"And", "logic", 2, "x0 x1 min", true},
    {"Or", "logic", 2, "x0 x1 max", true},
    {"Xor", "logic", 2, "x0 x1 == 0 ==", true},
};

Result Compute(const Entry& entry, Call call) {
  const std::vector<Value> operands = call.All();
  if (std::ssize(operands) != entry.operands) return Refusal("takes ", entry.operands, " inputs");
  const std::string formula =
      absl::StrReplaceAll(entry.formula, {{"ALPHA", NumberWord(call.Float("alpha", entry.alpha))},
                                          {"GAMMA", NumberWord(call.Float("gamma", entry.gamma))}});
  ASSIGN_OR_RETURN(Value y, call.to.Compute(formula, operands, entry.family));
  // Any other result is of the kind of the last operand.
  y.is_integral = entry.gives_truth || operands.back().integral();
  if (y.constant) y.constant = y.constant->As(y.is_integral);
  return y;
}

Result Mish(Call call) {
  ASSIGN_OR_RETURN(Value gate, call.to.Compute(kSoftplus, {call[0]}, "softplus"));
  ASSIGN_OR_RETURN(gate, call.to.Activate(gate, Activation::TANH));
  return call.to.Combine(Lowering::Arithmetic::kMultiply, call[0], gate);
}

// A side's tensors are finite, and a mask's minus infinity is about kMinusInfinity there.
Result IsInf(Call call) {
  const bool finds_negative = call.Int("detect_negative", 1) != 0,
             finds_positive = call.Int("detect_positive", 1) != 0;
  if (call[0].constant) {
    return call.to.Fold({call[0]}, /*integral=*/true, [=](std::span<const double> x) {
      return std::isinf(x[0]) && (x[0] < 0 ? finds_negative : finds_positive) ? 1 : 0;
    });
  }
  const std::string formula =
      finds_negative ? "x0 " + NumberWord(kAboveMinusInfinity) + " <" : "x0 x0 <";
  ASSIGN_OR_RETURN(Value y, call.to.Compute(formula, {call[0]}, "comparison"));
  y.is_integral = true;
  return y;
}

// Either formula may be null.
Result ReduceBetween(const char* before, Reduction kind, const char* after, Call call) {
  ASSIGN_OR_RETURN(const std::vector<int64_t> axes, call.Integers(1, "axes"));
  Value y = call[0];
  if (before != nullptr) {
    ASSIGN_OR_RETURN(y, call.to.Unfolded(y));
    ASSIGN_OR_RETURN(y, call.to.Compute(before, {y}, "reduction"));
  }
  if (!axes.empty() || call.Int("noop_with_empty_axes", 0) == 0) {
    ASSIGN_OR_RETURN(y, call.to.Reduce(kind, y, axes, call.Int("keepdims", 1) != 0));
  }
  return after == nullptr ? y : call.to.Compute(after, {y}, "reduction");
}

// The largest term is taken out first, so that no exponential overflows.
Result ReduceLogSumExp(Call call) {
  using Arithmetic = Lowering::Arithmetic;
  ASSIGN_OR_RETURN(const std::vector<int64_t> axes, call.Integers(1, "axes"));
  if (axes.empty() && call.Int("noop_with_empty_axes", 0) != 0) return call[0];
  Lowering& to = call.to;
  ASSIGN_OR_RETURN(Value largest, to.Reduce(Reduction::kMax, call[0], axes, /*keep_axes=*/true));
  ASSIGN_OR_RETURN(Value y, to.Combine(Arithmetic::kSubtract, call[0], largest));
  ASSIGN_OR_RETURN(y, to.Compute("x0 exp", {y}, "reduction"));
  ASSIGN_OR_RETURN(y, to.Reduce(Reduction::kSum, y, axes, call.Int("keepdims", 1) != 0));
  largest.shape = y.shape;
  return to.Compute("x0 log x1 +", {y, largest}, "reduction");
}

}  // namespace

void AddOnnxFormulas(OnnxOperators& operators) {
  for (const Entry& entry : kEntries) {
    operators[entry.name] = {std::bind_front(Compute, entry), entry.operands, entry.operands};
    operators[entry.name].sets_kind = true;
  }
  operators["IsInf"] = {IsInf};
  operators["IsInf"].sets_kind = true;
  operators["Mish"] = {Mish};
  const auto reduce = [&](const char* name, const char* before, Reduction kind, const char* after) {
    operators[name] = {std::bind_front(ReduceBetween, before, kind, after)};
  };
  reduce("ReduceMean", nullptr, Reduction::kMean, nullptr);
  reduce("ReduceSum", nullptr, Reduction::kSum, nullptr);
  reduce("ReduceMax", nullptr, Reduction::kMax, nullptr);
  reduce("ReduceMin", "x0 neg", Reduction::kMax, "x0 neg");
  reduce("ReduceL1", "x0 abs", Reduction::kSum, nullptr);
  // As in PyTorch, a norm of 0 passes no gradient on.
  reduce("ReduceL2", "x0 x0 *", Reduction::kSum, "x0 0 == 0 x0 sqrt where");
  reduce("ReduceSumSquare", "x0 x0 *", Reduction::kSum, nullptr);
  reduce("ReduceLogSum", nullptr, Reduction::kSum, "x0 log");
  operators["ReduceLogSumExp"] = {ReduceLogSumExp};
  // The file would cut off their fractions.
  for (const char* name : {"ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"}) {
    operators[name].lower = [lower = operators[name].lower](Call call) {
      return call[0].integral() ? Refusal("of integers is not supported") : lower(call);
    };
  }
}

}  // namespace zooparity
