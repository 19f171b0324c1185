#include "models/formats/onnx/fusions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/formats/onnx/operators.h"

namespace zooparity {
namespace {

using Node = onnx::NodeProto;

// An operator of one input, and perhaps a weight.
struct Fused {
  std::string type;
  std::string input;
  std::map<std::string, double> attributes;
  std::string weight;
};

class Matcher {
 public:
  explicit Matcher(const onnx::GraphProto& graph) {
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      AddNumber(tensor.name(), tensor);
      if (tensor.dims_size() == 1) stored_vectors_.insert(tensor.name());
    }
    for (const onnx::ValueInfoProto& info : graph.value_info())
      ranks_[info.name()] = info.type().tensor_type().shape().dim_size();
    for (const Node& node : graph.node()) {
      if (node.output().empty() || !(node.domain().empty() || node.domain() == "ai.onnx")) continue;
      producers_[node.output(0)] = &node;
      if (node.op_type() != "Constant" || node.attribute().empty()) continue;
      const onnx::AttributeProto& value = node.attribute(0);
      if (value.has_f()) numbers_[node.output(0)] = value.f();
      if (value.ints_size() == 1)
        lone_numbers_[node.output(0)] = static_cast<double>(value.ints(0));
      if (value.has_t()) AddNumber(node.output(0), value.t());
    }
  }

  std::optional<Fused> Match(const Node& node) const {
    if (node.op_type() == "IsNaN" && node.input_size() == 1) {
      const Node* const softmax = From(node.input(0), "Softmax", 1);
      if (softmax == nullptr) return std::nullopt;
      const auto axis = static_cast<double>(OnnxAttributes(*softmax).Int("axis", -1));
      return Fused{kIsRowMasked, softmax->input(0), {{"axis", axis}}};
    }
    if (node.input_size() != 2) return std::nullopt;
    if (node.op_type() == "Mul") return MatchProduct(node.input(0), node.input(1));
    if (node.op_type() == "Div") {
      const std::optional<Fused> norm = MatchNorm(node.input(0), Rooted(node.input(1)));
      return norm ? norm : MatchLrn(node.input(0), node.input(1));
    }
    const Node* const random = From(node.input(0), "RandomUniformLike", 1);
    if (node.op_type() != "Less" || random == nullptr || !numbers_.contains(node.input(1)))
      return std::nullopt;
    const OnnxAttributes range(*random);
    if (range.Float("low", 0) != 0 || range.Float("high", 1) != 1) return std::nullopt;
    return Fused{kKeepMask, random->input(0), {{"kept", numbers_.at(node.input(1))}}};
  }

 private:
  std::optional<Fused> MatchProduct(const std::string& a, const std::string& b) const {
    for (const auto& [x, gate] : {std::pair(a, b), {b, a}}) {
      if (const Node* node = From(gate, "Sigmoid", 1); node != nullptr && node->input(0) == x)
        return Fused{"Swish", x};
      if (const Node* node = From(gate, "HardSigmoid", 1);
          node != nullptr && node->input(0) == x && IsOfHardSwish(*node))
        return Fused{"HardSwish", x};
      if (std::optional<Fused> norm = MatchNorm(x, InverselyRooted(gate))) return norm;
      if (std::optional<Fused> norm = MatchScaledRmsNorm(x, gate)) return norm;
      // The three factors of GELU are multiplied in any order.
      if (const Node* node = From(gate, "Mul", 2)) {
        std::vector<std::string> factors = {x, node->input(0), node->input(1)};
        std::ranges::sort(factors);
        do {
          if (IsNumber(factors[0], 0.5) && IsOnePlusErf(factors[1], factors[2]))
            return Fused{"Gelu", factors[2]};
        } while (std::ranges::next_permutation(factors).found);
      }
    }
    return std::nullopt;
  }

  // These two give what the root is taken of, or else an empty name.
  std::string Rooted(const std::string& name) const {
    const Node* const root = From(name, "Sqrt", 1);
    return root == nullptr ? "" : root->input(0);
  }
  std::string InverselyRooted(const std::string& name) const {
    if (const Node* node = From(name, "Reciprocal", 1)) return Rooted(node->input(0));
    const Node* const quotient = From(name, "Div", 2);
    if (quotient != nullptr && Is(quotient->input(0), 1)) return Rooted(quotient->input(1));
    const Node* const power = From(name, "Pow", 2);
    return power != nullptr && Is(power->input(1), -0.5) ? power->input(0) : "";
  }

  // x / sqrt(mean(x ^ 2) + epsilon) along the last axis, where `shifted` is what is under the root.
  // It is a layer norm if x is another tensor less its mean.
  std::optional<Fused> MatchNorm(const std::string& x, const std::string& shifted) const {
    const Node* const sum = From(shifted, "Add", 2);
    if (sum == nullptr || !numbers_.contains(sum->input(1))) return std::nullopt;
    const std::optional<std::string> base =
        Squared(AveragedAlongLastAxis(sum->input(0)).value_or(""));
    if (!base || BeforeCasts(*base) != BeforeCasts(x)) return std::nullopt;
    Fused norm{"RMSNormalization", x, {{"epsilon", numbers_.at(sum->input(1))}}};
    if (const Node* difference = From(x, "Sub", 2);
        difference != nullptr &&
        AveragedAlongLastAxis(difference->input(1)) == difference->input(0)) {
      norm.type = "LayerNormalization";
      norm.input = difference->input(0);
    }
    return norm;
  }

  // Only an RMS norm that this class has made has no weight yet.
  std::optional<Fused> MatchScaledRmsNorm(const std::string& x, const std::string& weight) const {
    const Node *const norm = From(BeforeCasts(x), "RMSNormalization", 1), *const copy =
                                                                              From(weight,
                                                                                   "Identity", 1);
    if (norm == nullptr || !stored_vectors_.contains(copy == nullptr ? weight : copy->input(0)))
      return std::nullopt;
    return Fused{norm->op_type(),
                 norm->input(0),
                 {{"epsilon", OnnxAttributes(*norm).Float("epsilon", 0)}},
                 weight};
  }

  std::optional<std::string> Squared(const std::string& name) const {
    const Node *const power = From(name, "Pow", 2), *const product = From(name, "Mul", 2);
    if (power != nullptr && Is(power->input(1), 2)) return power->input(0);
    if (product != nullptr && product->input(0) == product->input(1)) return product->input(0);
    return std::nullopt;
  }

  // Every tensor is held in fp32, so a cast to that changes nothing.
  std::string BeforeCasts(const std::string& name) const {
    const Node* const cast = From(name, "Cast", 1);
    return cast != nullptr && OnnxAttributes(*cast).Int("to", 0) == onnx::TensorProto::FLOAT
               ? cast->input(0)
               : name;
  }

  // From opset 18 on, the axes are an input.
  std::optional<std::string> AveragedAlongLastAxis(const std::string& name) const {
    const Node* mean = From(name, "ReduceMean", 1);
    if (mean == nullptr) mean = From(name, "ReduceMean", 2);
    if (mean == nullptr) return std::nullopt;
    const OnnxAttributes attributes(*mean);
    Shape axes = attributes.Ints("axes");
    if (mean->input_size() == 2 && lone_numbers_.contains(mean->input(1)))
      axes = {Array::Whole(lone_numbers_.at(mean->input(1)))};
    const bool is_last =
        axes == Shape{-1} || (ranks_.contains(name) && axes == Shape{ranks_.at(name) - 1});
    return is_last && attributes.Int("keepdims", 1) != 0 ? std::optional(mean->input(0))
                                                         : std::nullopt;
  }

  // PyTorch's: x / (pool(pad(x * x)) * alpha + bias) ^ beta, where the channels are the depth of a
  // pooling in three dimensions.
  std::optional<Fused> MatchLrn(const std::string& x, std::string name) const {
    Fused lrn{"LRN", x};
    for (const auto& [type, attribute] :
         {std::pair("Pow", "beta"), {"Add", "bias"}, {"Mul", "alpha"}}) {
      const Node* const node = From(name, type, 2);
      if (node == nullptr || !numbers_.contains(node->input(1))) return std::nullopt;
      lrn.attributes[attribute] = numbers_.at(node->input(1));
      name = node->input(0);
    }
    const Node* const pool = From(BeforeReshaping(name), "AveragePool", 1);
    const std::vector<int64_t> window =
        pool == nullptr ? Shape() : OnnxAttributes(*pool).Ints("kernel_shape");
    if (window.size() != 3 || window[1] != 1 || window[2] != 1) return std::nullopt;
    const Node* const square = From(BeforeReshaping(pool->input(0)), "Mul", 2);
    if (square == nullptr || square->input(0) != x || square->input(1) != x) return std::nullopt;
    lrn.attributes["size"] = static_cast<double>(window[0]);
    return lrn;
  }

  // The older exporter squeezes an axis in an If, whose other branch only copies.
  std::string BeforeReshaping(std::string name) const {
    constexpr int kMostSteps = 4;
    for (int step = 0; step < kMostSteps && producers_.contains(name); ++step) {
      const Node* node = producers_.at(name);
      const onnx::AttributeProto* const otherwise = OnnxAttributes(*node).Find("else_branch");
      if (otherwise != nullptr && otherwise->g().node_size() == 1) node = &otherwise->g().node(0);
      const std::array kinds = {"Reshape", "Squeeze", "Unsqueeze", "Identity", "Pad"};
      if (node->input().empty() || std::ranges::count(kinds, node->op_type()) == 0) break;
      name = node->input(0);
    }
    return name;
  }

  void AddNumber(const std::string& name, const onnx::TensorProto& tensor) {
    const bool is_lone = tensor.dims_size() == 1 && tensor.dims(0) == 1;
    if ((!tensor.dims().empty() && !is_lone) ||
        tensor.data_location() == onnx::TensorProto::EXTERNAL)
      return;
    const Files no_files;
    Allowance allowance;
    const absl::StatusOr<Array> array = OnnxTensors("", no_files).Read(tensor, allowance);
    if (array.ok()) (is_lone ? lone_numbers_ : numbers_)[name] = (*array)[0];
  }

  // To within what fp16 keeps.
  static bool IsNear(double value, double wanted) {
    return std::abs(value - wanted) < 3e-4 * wanted;
  }

  bool Is(const std::string& name, double number) const {
    return numbers_.contains(name) && numbers_.at(name) == number;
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
    const OnnxAttributes attributes(node);
    return std::abs(attributes.Float("alpha", 0.2) - 1.0 / 6) < 1e-7 &&
           attributes.Float("beta", 0.5) == 0.5;
  }

  bool IsOnePlusErf(const std::string& name, const std::string& x) const {
    const Node* const erf = From(Beside(name, "Add", 1).value_or(""), "Erf", 1);
    return erf != nullptr && (Beside(erf->input(0), "Div", std::numbers::sqrt2) == x ||
                              Beside(erf->input(0), "Mul", 1 / std::numbers::sqrt2) == x);
  }

  std::map<std::string, const Node*> producers_;
  // Scalars, and vectors of one element.
  std::map<std::string, double> numbers_, lone_numbers_;
  std::set<std::string> stored_vectors_;
  // As far as the file states them.
  std::map<std::string, int> ranks_;
};

}  // namespace

void FuseFormulas(onnx::GraphProto& graph) {
  const Matcher matcher(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const std::optional<Fused> fused = matcher.Match(node);
    if (!fused) continue;
    node.set_op_type(fused->type);
    node.clear_input();
    node.add_input(fused->input);
    if (!fused->weight.empty()) node.add_input(fused->weight);
    node.clear_attribute();
    for (const auto& [name, number] : fused->attributes) {
      onnx::AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(name);
      attribute.set_f(static_cast<float>(number));
      attribute.set_i(Array::Whole(number));
    }
  }
}

}  // namespace zooparity
