#include "models/formats/onnx/whole_numbers.h"

#include <cstdint>
#include <limits>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr int64_t kMostElements = int64_t{1} << 20;

template <typename Integer>
constexpr std::pair<double, double> kRangeOf = {std::numeric_limits<Integer>::min(),
                                                std::numeric_limits<Integer>::max()};

absl::Status CheckCast(const OnnxCall& call, const Array& numbers) {
  using Type = onnx::TensorProto;
  const std::map<int64_t, std::pair<double, double>> ranges = {
      {Type::INT8, kRangeOf<int8_t>},   {Type::UINT8, kRangeOf<uint8_t>},
      {Type::INT16, kRangeOf<int16_t>}, {Type::UINT16, kRangeOf<uint16_t>},
      {Type::INT32, kRangeOf<int32_t>}, {Type::UINT32, kRangeOf<uint32_t>},
      {Type::UINT64, {0, 0x1p64}}};
  const auto range = ranges.find(call.Int("to", 0));
  if (range == ranges.end()) return absl::OkStatus();
  for (const int64_t number : numbers.WholeNumbers()) {
    if (const auto value = static_cast<double>(number);
        value < range->second.first || value > range->second.second)
      return Refusal("gets ", number, " from this batch, which its type would wrap around");
  }
  return absl::OkStatus();
}

absl::Status CheckIndices(const OnnxCall& call, const Array& indices) {
  ASSIGN_OR_RETURN(const int axis, AxisOf(call.Int("axis", 0), call[0].rank()));
  const int64_t depth = call.node().op_type() == "GatherND" ? call[1].shape.back() : 1;
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = Array::Whole(indices[i]),
                  rows = call[0].shape[depth == 1 ? axis : i % depth];
    if (index < -rows || index >= rows)
      return Refusal("the index ", index, " is outside a table of ", rows, " rows");
  }
  return absl::OkStatus();
}

absl::Status CheckExact(const Array& numbers) {
  for (const double number : numbers.Numbers()) {
    if (static_cast<float>(number) != number) {
      return Refusal("gets ", Array::Whole(number),
                     " from this batch, a whole number that fp32 cannot keep exactly");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WholeNumbers::Follow(const OnnxOperator& known, const OnnxCall& call,
                                  const Value& result) {
  const onnx::NodeProto& node = call.node();
  if (node.op_type().starts_with("Gather") && known_.contains(node.input(1)))
    RETURN_IF_ERROR(CheckIndices(call, known_.at(node.input(1))));
  if (!result.node || !result.is_integral || ElementCount(result.shape) > kMostElements)
    return absl::OkStatus();

  Allowance allowance;
  Lowering folding(allowance, nullptr);
  RETURN_IF_ERROR(folding.Input({1}, nullptr).status());
  OnnxCall exact{call, folding, call.tensors, call.opset, call.batches, call.baked, call.inputs};
  exact.output = call.output;
  for (int i = 0; i < node.input_size(); ++i) {
    if (!call.Optional(i) || call[i].constant) continue;
    const auto found = known_.find(node.input(i));
    if (found == known_.end()) return absl::OkStatus();
    RETURN_IF_ERROR(CheckExact(found->second));
    if (node.op_type() == "Cast") RETURN_IF_ERROR(CheckCast(call, found->second));
    exact.inputs[i] = Value::Of(found->second);
  }
  if (!followed_.Take(result.shape).ok()) return absl::OkStatus();
  if (const Lowering::Result folded = known.lower(exact); folded.ok() && folded->constant)
    known_.emplace(node.output(call.output), folded->array());
  return absl::OkStatus();
}

}  // namespace zooparity
