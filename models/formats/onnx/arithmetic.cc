#include <algorithm>
#include <cmath>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/onnx/operators.h"
#include "models/formats/tensors/array_math.h"

// Arithmetic on activations, and that on constants and shapes which is folded away.

namespace zooparity {
namespace {

using Arithmetic = Lowering::Arithmetic;
using Call = const OnnxCall&;
using Numbers = std::span<const double>;
using Result = Lowering::Result;

bool AreIntegral(const std::vector<Value>& values) {
  return std::ranges::all_of(values, &Value::integral);
}

Result Constant(Call call) {
  if (const onnx::AttributeProto* value = call.Find("value")) {
    ASSIGN_OR_RETURN(const Array array, call.tensors.Read(value->t(), call.to.allowance()));
    return Value::Of(array);
  }
  if (call.Find("value_float") != nullptr)
    return Value::Of(Array::Scalar(call.Float("value_float", 0)));
  if (call.Find("value_int") != nullptr)
    return Value::Of(Array::OfIntegers({}, {call.Int("value_int", 0)}));
  const bool integral = call.Find("value_ints") != nullptr;
  if (!integral && call.Find("value_floats") == nullptr)
    return Refusal("holds text or a sparse tensor, which is not supported");
  ASSIGN_OR_RETURN(const std::vector<double> numbers,
                   call.Numbers(0, integral ? "value_ints" : "value_floats"));
  return Value::Of(
      Array::Make({std::ssize(numbers)}, integral, [&](int64_t i) { return numbers[i]; }));
}

// A model that was published without its weights makes them so. Zeros and ones are what they seem.
Result ConstantOfShape(Call call) {
  ASSIGN_OR_RETURN(const Shape shape, call.Integers(0, "shape"));
  const onnx::AttributeProto* const value = call.Find("value");
  ASSIGN_OR_RETURN(const Array one, value == nullptr
                                        ? Array::Scalar(0)
                                        : call.tensors.Read(value->t(), call.to.allowance()));
  if (one.size() != 1) return Refusal("its value must be a single number");
  RETURN_IF_ERROR(call.to.allowance().Take(shape));
  const Array array =
      Array::Make(shape, one.integral(), [number = one[0]](int64_t /*index*/) { return number; });
  const bool is_placeholder = !one.integral() && one[0] != 0 && one[0] != 1;
  return !is_placeholder ? Value::Of(array) : call.to.Weight(call.node().output(0), shape, array);
}

Result ShapeOfInput(Call call) {
  const Value whole = Value::Of(Array::OfIntegers({call[0].rank()}, call[0].shape));
  return call.to.Slice(whole, 0, call.Int("start", 0), call.Int("end", call[0].rank()));
}

Result Range(Call call) {
  ASSIGN_OR_RETURN(const double start, call.Number(0, "start", 0));
  ASSIGN_OR_RETURN(const double limit, call.Number(1, "limit", 0));
  ASSIGN_OR_RETURN(const double delta, call.Number(2, "delta", 1));
  const Shape shape = {std::max<int64_t>(Array::Whole(std::ceil((limit - start) / delta)), 0)};
  RETURN_IF_ERROR(call.to.allowance().Take(shape));
  return Value::Of(Array::Make(shape, AreIntegral(call.All()),
                               [&](int64_t i) { return start + static_cast<double>(i) * delta; }));
}

// Every floating-point type is run as the side's own.
Result Cast(const Value& x, bool to_floats, bool to_truth, Lowering& lowering) {
  if (x.constant) {
    if (to_floats && !x.constant->integral()) return x;
    return lowering.Fold({x}, !to_floats,
                         [=](Numbers numbers) { return to_truth ? numbers[0] != 0 : numbers[0]; });
  }
  if (!to_floats && !to_truth && !x.is_integral)
    return Refusal("from floats to integers is supported only on constants and shapes");
  ASSIGN_OR_RETURN(Value y, to_truth ? lowering.Compute("x0 0 == 0 ==", {x}, "cast") : x);
  y.is_integral = !to_floats;
  return y;
}

Result Pow(Call call) {
  if (call[0].constant && call[1].constant)
    return call.to.Fold({call[0], call[1]}, call[0].constant->integral(),
                        [](Numbers x) { return std::pow(x[0], x[1]); });
  if (call[0].integral()) return Refusal("of integers is supported only on constants and shapes");
  // A square or a cube is exact as a product.
  const bool is_one_number = call[1].constant && call[1].constant->size() == 1;
  const double exponent = is_one_number ? (*call[1].constant)[0] : 0;
  if (exponent != 1 && exponent != 2 && exponent != 3)
    return call.to.Compute("x0 x1 pow", {call[0], call[1]}, "power");
  call.to.Freeze(call[1]);
  Value power = call[0];
  for (int factors = 1; factors < exponent; ++factors) {
    ASSIGN_OR_RETURN(power, call.to.Combine(Arithmetic::kMultiply, power, call[0]));
  }
  return power;
}

Result Extreme(bool is_max, Call call) {
  std::vector<Value> all = call.All();
  if (all.size() == 2 && all[0].constant) std::swap(all[0], all[1]);
  // Against a single number it is a clip.
  if (all.size() == 2 && !all[0].constant && all[1].constant && all[1].constant->size() == 1) {
    const double limit = (*all[1].constant)[0];
    call.to.Freeze(all[1]);
    all[0].shape = Ranked(all[0].shape, all[1].shape.size());
    return call.to.Activate(all[0], Activation::CLIP, is_max ? limit : -INFINITY,
                            is_max ? INFINITY : limit);
  }
  Value extreme = all[0];
  for (const Value& other : std::span(all).subspan(1)) {
    ASSIGN_OR_RETURN(extreme, call.to.Compute(is_max ? "x0 x1 max" : "x0 x1 min", {extreme, other},
                                              is_max ? "maximum" : "minimum"));
  }
  return extreme;
}

Result Combine(Arithmetic arithmetic, Call call) {
  Value a = call[0], b = call[1];
  if (!a.constant || !b.constant) {
    if (arithmetic == Arithmetic::kDivide && a.integral())
      return Refusal("of integers is supported only on constants and shapes");
    ASSIGN_OR_RETURN(a, call.to.Tamed(a));
    ASSIGN_OR_RETURN(b, call.to.Tamed(b));
  }
  return call.to.Combine(arithmetic, a, b);
}

Result Mod(Call call) {
  const bool follows_dividend = call.Int("fmod", 0) != 0;
  return call.to.Fold({call[0], call[1]}, AreIntegral(call.All()), [=](Numbers x) {
    return follows_dividend ? std::fmod(x[0], x[1]) : x[0] - x[1] * std::floor(x[0] / x[1]);
  });
}

Result ReduceProd(Call call) {
  ASSIGN_OR_RETURN(const std::vector<double> factors, call.Numbers(0, "input"));
  if (call[0].rank() != 1) return Refusal("is supported only on a shape");
  double product = 1;
  for (const double factor : factors) product *= factor;
  return Value::Of(Array::Make(Shape(call.Int("keepdims", 1) != 0 ? 1 : 0, 1),
                               AreIntegral({call[0]}), [=](int64_t /*index*/) { return product; }));
}

// Each round adds the sums so far to themselves, moved twice as far as before. A product with a
// triangle of ones would be one operation, but a side may round that to 16 bits.
Result SumByDoubling(Call call, int axis) {
  const int64_t length = call[0].shape[axis], direction = call.Int("reverse", 0) == 0 ? 1 : -1;
  const auto moved = [&](const Value& x, int64_t distance) {
    std::vector<int64_t> amounts(2 * x.shape.size());
    amounts[axis] = direction * distance;
    amounts[x.rank() + axis] = -direction * distance;
    return call.to.Pad(x, amounts, Border::kZero, 0);
  };
  ASSIGN_OR_RETURN(Value sums, call.Int("exclusive", 0) == 0 ? call[0] : moved(call[0], 1));
  for (int64_t distance = 1; distance < length; distance *= 2) {
    ASSIGN_OR_RETURN(const Value earlier, moved(sums, distance));
    ASSIGN_OR_RETURN(sums, call.to.Sum({sums, earlier}));
  }
  return sums;
}

// Models count positions with it.
Result CumSum(Call call) {
  ASSIGN_OR_RETURN(const double number, call.Number(1, "axis", 0));
  ASSIGN_OR_RETURN(const int axis, AxisOf(Array::Whole(number), call[0].rank()));
  if (!call[0].constant || !call[0].weight.empty()) return SumByDoubling(call, axis);
  ASSIGN_OR_RETURN(const std::vector<double> terms, call.Numbers(0, "input"));
  RETURN_IF_ERROR(call.to.allowance().Take(call[0].shape));
  const Shape around = Around(call[0].shape, axis);
  const bool is_exclusive = call.Int("exclusive", 0) != 0;
  const int64_t last = std::ssize(terms) - 1;
  const auto at = [&, is_reversed = call.Int("reverse", 0) != 0](int64_t i) {
    return is_reversed ? last - i : i;
  };
  std::vector<double> sums(terms.size());
  for (int64_t i = 0; i <= last; ++i) {
    if (i / around[2] % around[1] == 0) continue;
    sums[at(i)] = sums[at(i - around[2])] + terms[at(i - around[2])];
  }
  return Value::Of(Array::Make(call[0].shape, call[0].integral(), [&](int64_t i) {
    return is_exclusive ? sums[i] : sums[i] + terms[i];
  }));
}

void AddFolded(OnnxOperators& operators) {
  const auto add = [&](const char* name, double (*compute)(Numbers)) {
    operators[name] = {
        [=](Call call) { return call.to.Fold({call[0]}, call[0].integral(), compute); }, 1, 0};
  };
  add("Floor", [](Numbers x) { return std::floor(x[0]); });
  add("Ceil", [](Numbers x) { return std::ceil(x[0]); });
  operators["Mod"] = {Mod, 2, 0};
  operators["Range"] = {Range, 3, 0};
  operators["ReduceProd"] = {ReduceProd, 1, 0};
  operators["Constant"] = {Constant, 0, 0};
  operators["ConstantOfShape"] = {ConstantOfShape, 1, 0};
}

}  // namespace

void AddOnnxArithmetic(OnnxOperators& operators) {
  AddFolded(operators);
  for (const auto& [name, arithmetic] : {std::pair("Add", Arithmetic::kAdd),
                                         {"Sub", Arithmetic::kSubtract},
                                         {"Mul", Arithmetic::kMultiply},
                                         {"Div", Arithmetic::kDivide}}) {
    operators[name] = {
        std::bind_front(Combine, arithmetic), 2, 2, [](const OnnxAttributes& attributes) {
          return attributes.Find("axis") == nullptr ? ""
                                                    : "with the broadcasting of opsets before 7";
        }};
  }
  operators["Neg"] = {[](Call call) {
    return call.to.Combine(Arithmetic::kMultiply, call[0], Value::Of(Array::OfIntegers({}, {-1})));
  }};
  operators["Pow"] = {Pow, 2, 2};
  operators["CumSum"] = {CumSum, 2};
  operators["Sum"] = {[](Call call) { return call.to.Sum(call.All()); }, 1, OnnxOperator::kAll};
  operators["Mean"] = {[](Call call) -> Result {
                         ASSIGN_OR_RETURN(const Value sum, call.to.Sum(call.All()));
                         return call.to.Scale(sum, 1 / static_cast<double>(call.All().size()));
                       },
                       1, OnnxOperator::kAll};
  operators["Max"] = {std::bind_front(Extreme, true), 1, OnnxOperator::kAll};
  operators["Min"] = {std::bind_front(Extreme, false), 1, OnnxOperator::kAll};
  operators["Shape"] = {ShapeOfInput};
  operators["Size"] = {
      [](Call call) { return Value::Of(Array::OfIntegers({}, {ElementCount(call[0].shape)})); }};
  operators["Cast"] = {[](Call call) {
    const auto type = static_cast<int>(call.Int("to", 0));
    // A cast of constants is part of the arithmetic of shapes.
    if (!call[0].constant && IsFloatingPoint(type)) call.to.changes().AddType(*DataTypeOf(type));
    return Cast(call[0], IsFloatingPoint(type), type == onnx::TensorProto::BOOL, call.to);
  }};
  operators["CastLike"] = {
      [](Call call) { return Cast(call[0], !AreIntegral({call[1]}), false, call.to); }, 2, 2};
  operators["Cast"].sets_kind = operators["CastLike"].sets_kind = true;
}

}  // namespace zooparity
