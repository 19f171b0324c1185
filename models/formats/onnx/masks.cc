#include "models/formats/onnx/masks.h"

#include <algorithm>
#include <string_view>

#include "core/base/refusal.h"

namespace zooparity {
namespace {

// They move their operands, choose among them or add them up.
constexpr std::string_view kKeeping[] = {"Add",      "Cast",      "CastLike",  "Concat",
                                         "Expand",   "Flatten",   "Gather",    "GatherElements",
                                         "GatherND", "Identity",  "Max",       "Min",
                                         "Pad",      "ReduceMax", "ReduceMin", "Reshape",
                                         "Slice",    "Split",     "Squeeze",   "Sum",
                                         "Tile",     "Transpose", "Trilu",     "Unsqueeze",
                                         "Where"};
// They give the same finite number for minus infinity as for what takes its place.
constexpr std::string_view kEnding[] = {"Attention", "Exp", "Relu", "Sigmoid", "Softmax", "Tanh"};

}  // namespace

void Masks::Give(const std::string& input, const Array& values) {
  if (IsMask(values)) tensors_[input] = Holds::kUnchanged;
}

absl::Status Masks::Follow(const OnnxCall& call, const Value& result) {
  const std::string& type = call.node().op_type();
  if (type == "IsInf" && HeldBy(call, 0) == Holds::kChanged) {
    return Refusal(
        "is not supported for a mask that the model has scaled or negated, since a mask's minus "
        "infinity is run as a finite number");
  }
  if (result.constant || result.integral() || std::ranges::count(kEnding, type) > 0)
    return absl::OkStatus();
  Holds holds = Holds::kNone;
  for (int input = 0; input < call.node().input_size(); ++input) {
    const Holds held = HeldBy(call, input);
    const bool keeps = std::ranges::count(kKeeping, type) > 0 || (type == "Sub" && input == 0);
    if (held != Holds::kNone) holds = std::max(holds, keeps ? held : Holds::kChanged);
  }
  if (holds != Holds::kNone) tensors_[call.node().output(call.output)] = holds;
  return absl::OkStatus();
}

Masks::Holds Masks::HeldBy(const OnnxCall& call, int input) const {
  if (!call.Optional(input)) return Holds::kNone;
  if (call[input].constant) return IsMask(*call[input].constant) ? Holds::kUnchanged : Holds::kNone;
  const auto found = tensors_.find(call.node().input(input));
  return found == tensors_.end() ? Holds::kNone : found->second;
}

}  // namespace zooparity
