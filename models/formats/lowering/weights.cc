#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/lowering.h"

// How a file's stored tensors become parameters: which are trained, and which are tied.

namespace zooparity {
namespace {

using Form = Value::Form;
using Kind = Changes::Kind;
using Role = Declaration::Role;

bool IsStatistic(const Parameter& parameter) { return parameter.name.starts_with("running"); }

// As an untrained batch norm's scale, shift and statistics are.
bool IsUniform(const Parameter& parameter) {
  return parameter.values && std::ranges::adjacent_find(*parameter.values, std::not_equal_to()) ==
                                 parameter.values->end();
}

// PyTorch's exporters give such names to what they have made themselves.
bool IsExportersOwn(const std::string& name) {
  return name.starts_with("onnx::") || name.starts_with("val_");
}

// A fixed filter, such as a blur or an edge detector, repeats a few magnitudes.
bool IsPatterned(const Parameter& parameter) {
  constexpr size_t kFewest = 9, kMost = 64;
  if (parameter.shape.size() != 4 || !parameter.values || parameter.values->size() < kFewest)
    return false;
  const size_t count = std::min(kMost, parameter.values->size());
  std::set<float> magnitudes;
  for (size_t i = 0; i < count; ++i) magnitudes.insert(std::abs((*parameter.values)[i]));
  return 2 * magnitudes.size() <= count;
}

// It decides only whether the reader is told, and never what is trained.
bool MayBeBuffer(const std::string& name, const Parameter& parameter) {
  const std::array words = {"weight", "bias", "gamma", "beta"};
  const bool is_named_as_parameter =
      std::ranges::any_of(words, [lower = absl::AsciiStrToLower(name)](const char* word) {
        return absl::StrContains(lower, word);
      });
  if (parameter.name == "value") return !is_named_as_parameter;
  return parameter.name == "weight" &&
         (IsPatterned(parameter) || !(is_named_as_parameter || IsExportersOwn(name)));
}

}  // namespace

void Lowering::Declare(const std::string& name, const Declaration& declaration) {
  declarations_[name] = declaration;
}

Lowering::Result Lowering::Weight(const std::string& name, const Shape& shape,
                                  const std::optional<Array>& own) {
  RETURN_IF_ERROR(CheckShape(shape, Allowance::kMostElementsInModel));
  Value value{.shape = shape, .constant = own, .weight = name, .role = declarations_[name].role};
  uses_.try_emplace(name);
  if (own) changes_.AddType(own->stored);
  if (weights_ != nullptr && weights_->Find(name) != nullptr)
    value.constant = weights_->Take(name, shape);
  return value;
}

absl::Status Lowering::Bind(const Value& value, NodeId node, size_t index) {
  RETURN_IF_ERROR(graph_->status());
  Parameter& parameter = graph_->node(node).parameters[index];
  if (value.node)
    return Refusal("its ", parameter.name,
                   " is computed by the model, and only a stored one is supported");
  RETURN_IF_ERROR(CheckComputedShape(parameter.shape));
  RETURN_IF_ERROR(parameters_.Take(parameter.shape));
  if (ElementCount(value.shape) != ElementCount(parameter.shape)) {
    return Refusal("its ", parameter.name, " is ", Describe(value.shape), ", where it needs ",
                   Describe(parameter.shape));
  }
  const bool is_buffer = value.role == Role::kBuffer;
  // A file of weights need not have a buffer whose values are in the model's own.
  const bool is_wanted =
      IsStatistic(parameter) || (parameter.trainable && !(is_buffer && value.constant));
  parameter.trainable &= !value.weight.empty() && !is_buffer;
  if (!value.weight.empty()) {
    if (weights_ != nullptr && is_wanted && weights_->Find(value.weight) == nullptr)
      weights_->Take(value.weight, value.shape);
    parameter.rate_factor = declarations_[value.weight].rate_factor;
    parameter.decay_factor = declarations_[value.weight].decay_factor;
    uses_[value.weight].push_back({node, index, value.form, value.transposed_rows});
  }
  if (!value.constant) return absl::OkStatus();
  if (!value.constant->IsFinite())
    return Refusal("its ", parameter.name, " ", value.weight, value.weight.empty() ? "" : " ",
                   "holds NaN or infinity");
  parameter.values = value.constant->As(/*integral=*/false).floats;
  return absl::OkStatus();
}

absl::Status Lowering::BindAll(NodeId node, const std::vector<Value>& values) {
  for (size_t i = 0; i < values.size(); ++i) RETURN_IF_ERROR(Bind(values[i], node, i));
  return absl::OkStatus();
}

// For a value that is taken for a constant by a rule of thumb.
void Lowering::Hold(const Value& value) {
  Freeze(value);
  if (!value.weight.empty() && value.role == Role::kUnknown && !IsExportersOwn(value.weight))
    changes_.Add(Kind::kMaybeParameter, value.weight);
}

void Lowering::Tie(const std::string& weight, const std::vector<Use>& uses) {
  const auto is_anywhere = [&](const auto& has) {
    return std::ranges::any_of(uses, [&](const Use& use) { return has(ParameterOf(use)); });
  };
  // Copies that nothing updates stay equal.
  if (!is_anywhere(std::mem_fn(&Parameter::trainable)) && !is_anywhere(IsStatistic)) return;
  if (!declarations_[weight].is_never_merged && !is_anywhere(std::not_fn(IsUniform)))
    return changes_.Add(Kind::kMerged, weight);

  const bool is_one_order = std::ranges::all_of(
      uses, [&](const Use& use) { return use.transposed_rows == uses[0].transposed_rows; });
  const bool can_tie = std::ranges::all_of(uses, [&](const Use& use) {
    const Parameter& parameter = ParameterOf(use);
    return parameter.trainable && use.form <= Form::kTransposed &&
           ElementCount(parameter.shape) == ElementCount(ParameterOf(uses[0]).shape) &&
           (parameter.values || is_one_order);
  });
  if (!can_tie) return changes_.Add(Kind::kUntied, weight);
  for (const Use& use : uses) {
    ParameterOf(use).tie = weight;
    ParameterOf(use).transposed_rows = is_one_order ? 0 : use.transposed_rows;
  }
}

void Lowering::SettleWeights() {
  for (const auto& [weight, uses] : uses_) {
    const Role role = declarations_[weight].role;
    bool is_trained = false;
    for (const Use& use : uses) {
      const Parameter& parameter = ParameterOf(use);
      is_trained |= parameter.trainable || IsStatistic(parameter);
      if (!parameter.trainable) continue;
      if (use.form == Form::kComputed) changes_.Add(Kind::kFolded, weight);
      if (role == Role::kUnknown && MayBeBuffer(weight, parameter))
        changes_.Add(Kind::kMaybeBuffer, weight);
    }
    if (role == Role::kParameter && !is_trained) changes_.Add(Kind::kParameterHeld, weight);
    if (is_trained && frozen_.contains(weight)) changes_.Add(Kind::kPartlyHeld, weight);
    if (uses.size() > 1) Tie(weight, uses);
  }
}

}  // namespace zooparity
