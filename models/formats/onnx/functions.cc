#include "models/formats/onnx/functions.h"

#include <google/protobuf/unknown_field_set.h>

#include <map>
#include <string>
#include <tuple>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/lowering/importer.h"
#include "models/formats/onnx/survey.h"

namespace zooparity {
namespace {

using Node = onnx::NodeProto;

constexpr int kDeepestCall = 32;
// A constant is copied for each call.
constexpr size_t kMostBytes = size_t{1} << 30;

// The installed schema may be older than these fields, so they are read by their numbers.
constexpr int kOverloadOfNode = 8, kOverloadOfFunction = 13, kDefaultAttributes = 11;

template <typename Message>
std::vector<std::string> FieldsNumbered(int number, const Message& message) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> contents;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED)
      contents.push_back(field.length_delimited());
  }
  return contents;
}

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) {
    for (const onnx::FunctionProto& proto : model.functions()) {
      Function& function =
          functions_[{proto.domain(), proto.name(), FieldsNumbered(kOverloadOfFunction, proto)}];
      function.proto = &proto;
      for (const std::string& bytes : FieldsNumbered(kDefaultAttributes, proto)) {
        if (onnx::AttributeProto attribute; attribute.ParseFromString(bytes))
          function.defaults[attribute.name()] = attribute;
      }
    }
  }

  absl::Status Add(const Node& node, int depth, onnx::GraphProto& graph) {
    if (++nodes_ > 2 * kMostFileNodes || graph.node_size() == kMostFileNodes)
      return Refusal("with its functions it is over the limit of ", kMostFileNodes, " nodes");
    bytes_ += depth > 0 ? node.ByteSizeLong() : 0;
    if (bytes_ > kMostBytes) return Refusal("its functions' nodes are over the limit of 1 GiB");
    const auto called =
        functions_.find({node.domain(), node.op_type(), FieldsNumbered(kOverloadOfNode, node)});
    if (called == functions_.end()) {
      *graph.add_node() = node;
      return absl::OkStatus();
    }
    if (depth == kDeepestCall)
      return Refusal("its functions call each other more than ", kDeepestCall, " deep");
    for (const Node& inner : BodyOf(called->second, node))
      RETURN_IF_ERROR(Add(inner, depth + 1, graph));
    return absl::OkStatus();
  }

 private:
  struct Function {
    const onnx::FunctionProto* proto;
    std::map<std::string, onnx::AttributeProto> defaults;
  };

  std::vector<Node> BodyOf(const Function& function, const Node& call) {
    const onnx::FunctionProto& proto = *function.proto;
    std::map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < proto.input_size(); ++i)
      names[proto.input(i)] = i < call.input_size() ? call.input(i) : "";
    for (int i = 0; i < std::min(proto.output_size(), call.output_size()); ++i) {
      if (!call.output(i).empty()) names[proto.output(i)] = call.output(i);
    }
    const std::string scope = absl::StrCat("(call ", nodes_, ")");
    std::map<std::string, onnx::AttributeProto> given = function.defaults;
    for (const onnx::AttributeProto& each : call.attribute()) given[each.name()] = each;

    std::vector<Node> body;
    for (const Node& inner : proto.node()) {
      Node& node = body.emplace_back(inner);
      node.set_name(absl::StrCat(LayerNameOf(call), "/", LayerNameOf(inner)));
      for (auto* tensors : {node.mutable_input(), node.mutable_output()}) {
        for (std::string& name : *tensors)
          name = names.try_emplace(name, absl::StrCat(scope, name)).first->second;
      }
      node.clear_attribute();
      for (const onnx::AttributeProto& each : inner.attribute()) {
        if (!each.has_ref_attr_name()) {
          *node.add_attribute() = each;
        } else if (given.contains(each.ref_attr_name())) {
          (*node.add_attribute() = given.at(each.ref_attr_name())).set_name(each.name());
        }
      }
    }
    return body;
  }

  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::vector<std::string>>, Function> functions_;
  int64_t nodes_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  Inliner inliner(model);
  onnx::GraphProto inlined;
  for (const auto& node : model.graph().node()) RETURN_IF_ERROR(inliner.Add(node, 0, inlined));
  model.mutable_graph()->mutable_node()->Swap(inlined.mutable_node());
  return absl::OkStatus();
}

}  // namespace zooparity
