#include "models/formats/onnx/survey.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/importer.h"
#include "models/formats/onnx/operators.h"

namespace zooparity {
namespace {

using Node = onnx::NodeProto;

// With what its branches and loops read from outside.
void AddInputs(const Node& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    for (const Node& inner : attribute.g().node()) AddInputs(inner, names);
  }
}

class Surveyor {
 public:
  Surveyor(const onnx::GraphProto& graph, const std::set<std::string>& given)
      : graph_(graph), given_(given) {
    for (const onnx::TensorProto& tensor : graph.initializer()) stored_.insert(tensor.name());
    for (const Node& node : graph.node()) {
      for (const std::string& output : node.output()) producers_[output] = &node;
    }
    producers_.erase("");
  }

  absl::StatusOr<OnnxSurvey> Run() {
    std::vector<std::string> candidates;
    for (const onnx::ValueInfoProto& output : graph_.output()) {
      if (!IsOfIntegers(output) && !IsSideOutput(output.name()))
        candidates.push_back(output.name());
    }
    if (graph_.output().empty()) return Refusal("has no output");
    if (candidates.empty()) candidates = {graph_.output(0).name()};
    ASSIGN_OR_RETURN(const OnnxSurvey whole, Trace(candidates));
    const Unsupported unsupported = FindUnsupported(whole);
    if (spoilt_.contains(candidates[0])) return RefuseIfAny(unsupported);
    const auto dropped = std::ranges::stable_partition(
        candidates, [&](const std::string& name) { return !spoilt_.contains(name); });
    ASSIGN_OR_RETURN(OnnxSurvey survey, Trace({candidates.begin(), dropped.begin()}));
    survey.dropped_outputs.assign(dropped.begin(), dropped.end());
    for (const onnx::ValueInfoProto& output : graph_.output()) {
      if (IsOfIntegers(output) && !IsSideOutput(output.name()) && output.name() != candidates[0])
        survey.integer_outputs.push_back(output.name());
    }
    return survey;
  }

 private:
  // Running statistics, a dropout's mask, the places of maxima.
  bool IsSideOutput(const std::string& name) const {
    const auto found = producers_.find(name);
    return found != producers_.end() && found->second->output(0) != name &&
           found->second->op_type() != "Split" && FindOnnxOperator(*found->second) != nullptr;
  }

  // Depth first, without recursion. It does not trust the file's order, but follows it.
  absl::StatusOr<OnnxSurvey> Trace(const std::vector<std::string>& outputs) const {
    OnnxSurvey survey{.outputs = outputs};
    for (std::vector<std::string> open = outputs; !open.empty();) {
      const std::string name = open.back();
      open.pop_back();
      if (survey.needed.insert(name).second && producers_.contains(name))
        AddInputs(*producers_.at(name), open);
    }
    std::map<const Node*, bool> is_done;
    std::vector<std::pair<const Node*, bool>> stack;
    for (const Node& node : graph_.node()) {
      const auto is_needed = [&](const std::string& name) {
        return !name.empty() && survey.needed.contains(name);
      };
      if (std::ranges::any_of(node.output(), is_needed)) stack.emplace_back(&node, false);
    }
    std::ranges::reverse(stack);
    while (!stack.empty()) {
      const auto [node, has_its_inputs] = stack.back();
      stack.pop_back();
      const auto [state, is_new] = is_done.emplace(node, false);
      if (has_its_inputs) survey.nodes.push_back(node);
      state->second |= has_its_inputs;
      if (!is_new && !state->second)
        return Refusal("node ", Quoted(LayerNameOf(*node)), " depends on its own result");
      if (!is_new) continue;
      stack.emplace_back(node, true);
      for (const std::string& input : node->input()) {
        if (producers_.contains(input)) stack.emplace_back(producers_.at(input), false);
      }
    }
    FindDataInputs(survey);
    return survey;
  }

  // A file may list weights and settings among its inputs, with or without values.
  void FindDataInputs(OnnxSurvey& survey) const {
    std::set<std::string> data(survey.outputs.begin(), survey.outputs.end()), lookups;
    for (const Node* node : survey.nodes) {
      if (node->op_type() == "Gather" && node->input_size() == 2 &&
          stored_.contains(node->input(0)))
        lookups.insert(node->input(1));
      const OnnxOperator* const known = FindOnnxOperator(*node);
      const int count = known == nullptr            ? OnnxOperator::kAll
                        : node->op_type() == "Gemm" ? 1
                                                    : std::max(known->computed, 1);
      data.insert(node->input().begin(),
                  node->input().begin() + std::min(count, node->input_size()));
    }
    const auto is_read = [&](const onnx::ValueInfoProto& input) {
      return data.contains(input.name()) && !stored_.contains(input.name());
    };
    const bool has_floats = std::ranges::any_of(
        graph_.input(), [&](const auto& input) { return is_read(input) && !IsOfIntegers(input); });
    // Tokens and masks have a batch and a sequence, and a class that is embedded has only a batch.
    // Beside floats, given integers are constants.
    const auto is_of_tokens = [&](const onnx::ValueInfoProto& input) {
      const int rank = input.type().tensor_type().shape().dim_size();
      return (rank == 2 || rank == 3 || (rank == 1 && lookups.contains(input.name()))) &&
             !(has_floats && given_.contains(input.name()));
    };
    for (const onnx::ValueInfoProto& input : graph_.input()) {
      if (is_read(input) && (!IsOfIntegers(input) || is_of_tokens(input)))
        survey.data_inputs.push_back(&input);
    }
  }

  // Empty if the node is supported.
  std::string ObjectionTo(const Node& node, const std::set<std::string>& computed) const {
    const OnnxOperator* const known = FindOnnxOperator(node);
    const std::string type =
        absl::StrCat(node.domain(), node.domain().empty() ? "" : ".", node.op_type());
    if (known == nullptr) return type.empty() ? "one with no name" : type;
    if (const std::string words = known->objection ? known->objection(OnnxAttributes(node)) : "";
        !words.empty())
      return absl::StrCat(type, " ", words);
    for (int i = 0; i < node.input_size(); ++i) {
      if (IsSideOutput(node.input(i)))
        return absl::StrCat(type, " of a side output of ", producers_.at(node.input(i))->op_type());
      if (i >= known->computed && computed.contains(node.input(i)))
        return i == 0 ? type : absl::StrCat(type, " whose input ", i, " is computed from the data");
    }
    return "";
  }

  Unsupported FindUnsupported(const OnnxSurvey& survey) {
    std::set<std::string> computed;
    for (const onnx::ValueInfoProto* input : survey.data_inputs) computed.insert(input->name());
    Unsupported unsupported;
    for (const Node* node : survey.nodes) {
      const std::string objection = ObjectionTo(*node, computed);
      if (!objection.empty()) unsupported[objection].push_back(LayerNameOf(*node));
      const auto reads = [&](const std::set<std::string>& names) {
        // CastLike reads only the type of its second input.
        const auto end = node->op_type() == "CastLike" && node->input_size() == 2
                             ? node->input().end() - 1
                             : node->input().end();
        return std::any_of(node->input().begin(), end, [&](const std::string& name) {
          return !name.empty() && names.contains(name);
        });
      };
      const bool is_spoilt =
          !objection.empty() || std::ranges::any_of(node->input(), [&](const std::string& name) {
            return !name.empty() && spoilt_.contains(name);
          });
      if (is_spoilt) spoilt_.insert(node->output().begin(), node->output().end());
      if (reads(computed) && node->op_type() != "Shape" && node->op_type() != "Size")
        computed.insert(node->output().begin(), node->output().end());
      computed.erase("");
    }
    return unsupported;
  }

  const onnx::GraphProto& graph_;
  const std::set<std::string>& given_;
  std::set<std::string> stored_;
  std::map<std::string, const Node*> producers_;
  // The tensors that depend on what is not supported.
  std::set<std::string> spoilt_;
};

}  // namespace

bool IsOfIntegers(const onnx::ValueInfoProto& tensor) {
  const int type = tensor.type().tensor_type().elem_type();
  return type != onnx::TensorProto::UNDEFINED && !IsFloatingPoint(type);
}

absl::StatusOr<OnnxSurvey> Survey(const onnx::GraphProto& graph,
                                  const std::set<std::string>& given) {
  return Surveyor(graph, given).Run();
}

std::string LayerNameOf(const onnx::NodeProto& node) {
  if (!node.name().empty()) return node.name();
  return node.output().empty() || node.output(0).empty() ? node.op_type() : node.output(0);
}

}  // namespace zooparity
