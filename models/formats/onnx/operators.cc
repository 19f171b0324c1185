#include "models/formats/onnx/operators.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

int64_t Saturated(int64_t number) { return Array::Whole(static_cast<double>(number)); }

}  // namespace

const onnx::AttributeProto* OnnxAttributes::Find(const std::string& name) const {
  const auto found = std::ranges::find(node_.attribute(), name, &onnx::AttributeProto::name);
  return found == node_.attribute().end() ? nullptr : &*found;
}

int64_t OnnxAttributes::Int(const std::string& name, int64_t otherwise) const {
  return Find(name) == nullptr ? otherwise : Saturated(Find(name)->i());
}

double OnnxAttributes::Float(const std::string& name, double otherwise) const {
  return Find(name) == nullptr ? otherwise : Find(name)->f();
}

std::string OnnxAttributes::Text(const std::string& name, const std::string& otherwise) const {
  return Find(name) == nullptr ? otherwise : Find(name)->s();
}

std::vector<int64_t> OnnxAttributes::Ints(const std::string& name,
                                          std::vector<int64_t> otherwise) const {
  if (Find(name) == nullptr) return otherwise;
  std::vector<int64_t> numbers(Find(name)->ints_size());
  std::ranges::transform(Find(name)->ints(), numbers.begin(), Saturated);
  return numbers;
}

std::vector<Value> OnnxCall::All() const {
  std::vector<Value> all;
  for (const std::optional<Value>& input : inputs) {
    if (input) all.push_back(*input);
  }
  return all;
}

absl::StatusOr<std::vector<double>> OnnxCall::Numbers(size_t input,
                                                      const std::string& attribute) const {
  if (const std::optional<Value> value = Optional(input)) {
    if (!value->constant)
      return Refusal("its ", attribute, " must be a constant, or be given in the --data file");
    RETURN_IF_ERROR(to.AllowTaps(value->constant->size()));
    to.Freeze(*value);
    return value->constant->Numbers();
  }
  std::vector<double> numbers;
  const onnx::AttributeProto* const found = Find(attribute);
  if (found == nullptr) return numbers;
  numbers.assign(found->floats().begin(), found->floats().end());
  numbers.insert(numbers.end(), found->ints().begin(), found->ints().end());
  if (found->has_f()) numbers.push_back(found->f());
  return numbers;
}

absl::StatusOr<std::vector<int64_t>> OnnxCall::Integers(size_t input,
                                                        const std::string& attribute) const {
  ASSIGN_OR_RETURN(const std::vector<double> numbers, Numbers(input, attribute));
  std::vector<int64_t> integers(numbers.size());
  std::ranges::transform(numbers, integers.begin(), Array::Whole);
  return integers;
}

absl::StatusOr<double> OnnxCall::Number(size_t input, const std::string& attribute,
                                        double otherwise) const {
  ASSIGN_OR_RETURN(const std::vector<double> numbers, Numbers(input, attribute));
  if (numbers.size() > 1) return Refusal("its ", attribute, " must be a single number");
  return numbers.empty() ? otherwise : numbers[0];
}

const OnnxOperator* FindOnnxOperator(const onnx::NodeProto& node) {
  static const OnnxOperators* const operators = [] {
    auto* all = new OnnxOperators;
    for (const auto add : {AddOnnxLayers, AddOnnxArithmetic, AddOnnxAttention, AddOnnxEinsum,
                           AddOnnxFormulas, AddOnnxIndexing, AddOnnxMovements})
      add(*all);
    return all;
  }();
  const auto found = operators->find(node.op_type());
  const bool is_standard = node.domain().empty() || node.domain() == "ai.onnx";
  return is_standard && found != operators->end() ? &found->second : nullptr;
}

}  // namespace zooparity
