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
  return std::ranges::all_of(
      values, [](const Value& value) { return value.constant && value.constant->integral(); });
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
  if (!x.constant)
    return to_floats ? Result(x) : Refusal("to integers is supported only on constants and shapes");
  if (to_floats && !x.constant->integral()) return x;
  return lowering.Fold({x}, !to_floats,
                       [=](Numbers numbers) { return to_truth ? numbers[0] != 0 : numbers[0]; });
}

// Exporters write the cube in GELU's approximation so.
Result Pow(Call call) {
  if (call[0].constant)
    return call.to.Fold({call[0], call[1]}, call[0].constant->integral(),
                        [](Numbers x) { return std::pow(x[0], x[1]); });
  ASSIGN_OR_RETURN(const double exponent, call.Number(1, "exponent", 1));
  if (exponent != 1 && exponent != 2 && exponent != 3)
    return Refusal("is supported only with an exponent of 1, 2 or 3");
  Value power = call[0];
  for (int factors = 1; factors < exponent; ++factors) {
    ASSIGN_OR_RETURN(power, call.to.Combine(Arithmetic::kMultiply, power, call[0]));
  }
  return power;
}

// Against a single number it is a clip.
Result Extreme(bool is_max, Call call) {
  std::vector<Value> all = call.All();
  if (std::ranges::all_of(all, [](const Value& value) { return value.constant.has_value(); })) {
    return call.to.Fold(all, AreIntegral(all), [=](Numbers x) {
      return is_max ? std::ranges::max(x) : std::ranges::min(x);
    });
  }
  if (all.size() == 1) return all[0];
  if (all[0].constant) std::swap(all[0], all[1]);
  if (all.size() > 2 || !all[1].constant || all[1].constant->size() != 1)
    return Refusal("is supported only against a single number");
  const double limit = (*all[1].constant)[0];
  all[0].shape = Ranked(all[0].shape, all[1].shape.size());
  return call.to.Activate(all[0], Activation::CLIP, is_max ? limit : -INFINITY,
                          is_max ? INFINITY : limit);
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

void AddFolded(OnnxOperators& operators) {
  // A truth value is an integer. Any other result is of the kind of the last operand.
  const auto add = [&](const char* name, int operands, bool gives_truth,
                       double (*compute)(Numbers)) {
    operators[name] = {[=](Call call) {
                         return call.to.Fold(
                             call.All(), gives_truth || AreIntegral({call[operands - 1]}), compute);
                       },
                       operands, 0};
  };
  add("Floor", 1, false, [](Numbers x) { return std::floor(x[0]); });
  add("Ceil", 1, false, [](Numbers x) { return std::ceil(x[0]); });
  add("Abs", 1, false, [](Numbers x) { return std::abs(x[0]); });
  add("Sqrt", 1, false, [](Numbers x) { return std::sqrt(x[0]); });
  add("Reciprocal", 1, false, [](Numbers x) { return 1 / x[0]; });
  add("Where", 3, false, [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; });
  add("Not", 1, true, [](Numbers x) -> double { return x[0] == 0; });
  add("Equal", 2, true, [](Numbers x) -> double { return x[0] == x[1]; });
  add("Less", 2, true, [](Numbers x) -> double { return x[0] < x[1]; });
  add("Greater", 2, true, [](Numbers x) -> double { return x[0] > x[1]; });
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
    operators[name] = {[arithmetic = arithmetic](Call call) {
                         return call.to.Combine(arithmetic, call[0], call[1]);
                       },
                       2, arithmetic == Arithmetic::kDivide ? 1 : 2,
                       [](const OnnxAttributes& attributes) {
                         return attributes.Find("axis") == nullptr
                                    ? ""
                                    : "with the broadcasting of opsets before 7";
                       }};
  }
  operators["Neg"] = {[](Call call) {
    return call.to.Combine(Arithmetic::kMultiply, call[0], Value::Of(Array::OfIntegers({}, {-1})));
  }};
  operators["Pow"] = {Pow, 2};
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
}

}  // namespace zooparity
