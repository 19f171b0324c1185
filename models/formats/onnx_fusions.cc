#include "models/formats/onnx_fusions.h"

#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "models/formats/onnx_tensors.h"

namespace zooparity {
namespace {

using Node = onnx::NodeProto;

class Matcher {
 public:
  explicit Matcher(const onnx::GraphProto& graph) {
    for (const onnx::TensorProto& tensor : graph.initializer()) AddNumber(tensor.name(), tensor);
    for (const Node& node : graph.node()) {
      if (node.output().empty() || !(node.domain().empty() || node.domain() == "ai.onnx")) continue;
      producers_[node.output(0)] = &node;
      if (node.op_type() != "Constant" || node.attribute().empty()) continue;
      const onnx::AttributeProto& value = node.attribute(0);
      if (value.has_f()) numbers_[node.output(0)] = value.f();
      if (value.has_t()) AddNumber(node.output(0), value.t());
    }
  }

  // The operator that a * b is, and its input.
  std::optional<std::pair<std::string, std::string>> Match(const std::string& a,
                                                           const std::string& b) const {
    for (const auto& [x, gate] : {std::pair(a, b), {b, a}}) {
      if (const Node* node = From(gate, "Sigmoid", 1); node != nullptr && node->input(0) == x)
        return std::pair("Swish", x);
      if (const Node* node = From(gate, "HardSigmoid", 1);
          node != nullptr && node->input(0) == x && IsOfHardSwish(*node))
        return std::pair("HardSwish", x);
      // The three factors of GELU are multiplied in any order.
      if (const Node* node = From(gate, "Mul", 2)) {
        std::vector<std::string> factors = {x, node->input(0), node->input(1)};
        std::ranges::sort(factors);
        do {
          if (IsNumber(factors[0], 0.5) && IsOnePlusErf(factors[1], factors[2]))
            return std::pair("Gelu", factors[2]);
        } while (std::ranges::next_permutation(factors).found);
      }
    }
    return std::nullopt;
  }

 private:
  void AddNumber(const std::string& name, const onnx::TensorProto& tensor) {
    if (!tensor.dims().empty() || tensor.data_location() == onnx::TensorProto::EXTERNAL) return;
    const Files no_files;
    Allowance allowance;
    const absl::StatusOr<Array> array = OnnxTensors("", no_files).Read(tensor, allowance);
    if (array.ok()) numbers_[name] = (*array)[0];
  }

  // To within what fp16 keeps.
  static bool IsNear(double value, double wanted) {
    return std::abs(value - wanted) < 3e-4 * wanted;
  }

  bool IsNumber(const std::string& name, double wanted) const {
    return numbers_.contains(name) && IsNear(numbers_.at(name), wanted);
  }

  const Node* From(const std::string& name, const char* type, int inputs) const {
    const auto found = producers_.find(name);
    return found != producers_.end() && found->second->op_type() == type &&
                   found->second->input_size() == inputs
               ? found->second
               : nullptr;
  }

  // The other operand, where `name` is that operator on this number.
  std::optional<std::string> Beside(const std::string& name, const char* type,
                                    double number) const {
    const Node* const node = From(name, type, 2);
    if (node != nullptr && IsNumber(node->input(1), number)) return node->input(0);
    if (node != nullptr && node->op_type() != "Div" && IsNumber(node->input(0), number))
      return node->input(1);
    return std::nullopt;
  }

  static bool IsOfHardSwish(const Node& node) {
    std::map<std::string, double> attributes = {{"alpha", 0.2}, {"beta", 0.5}};
    for (const onnx::AttributeProto& attribute : node.attribute())
      attributes[attribute.name()] = attribute.f();
    return std::abs(attributes["alpha"] - 1.0 / 6) < 1e-7 && attributes["beta"] == 0.5;
  }

  bool IsOnePlusErf(const std::string& name, const std::string& x) const {
    const Node* const erf = From(Beside(name, "Add", 1).value_or(""), "Erf", 1);
    return erf != nullptr && (Beside(erf->input(0), "Div", std::numbers::sqrt2) == x ||
                              Beside(erf->input(0), "Mul", 1 / std::numbers::sqrt2) == x);
  }

  std::map<std::string, const Node*> producers_;
  std::map<std::string, double> numbers_;
};

}  // namespace

void FuseActivations(onnx::GraphProto& graph) {
  const Matcher matcher(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.op_type() != "Mul" || node.input_size() != 2) continue;
    const auto match = matcher.Match(node.input(0), node.input(1));
    if (!match) continue;
    node.set_op_type(match->first);
    node.clear_input();
    node.add_input(match->second);
  }
}

}  // namespace zooparity
