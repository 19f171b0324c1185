#include "models/formats/onnx/roles.h"

#include <google/protobuf/unknown_field_set.h>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace zooparity {
namespace {

using Role = Declaration::Role;

// The numbers of the field metadata_props, since the installed schema may be older than it.
constexpr int kGraphMetadata = 16, kValueMetadata = 4;

std::string Metadata(const google::protobuf::MessageLite& message, int number,
                     const std::string& key) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    onnx::StringStringEntryProto entry;
    if (field.number() == number && field.type() == field.TYPE_LENGTH_DELIMITED &&
        entry.ParseFromString(field.length_delimited()) && entry.key() == key)
      return entry.value();
  }
  return "";
}

std::string SignatureOf(onnx::GraphProto& graph) {
  onnx::GraphProto bulk;
  const auto swap_bulk = [&] {
    graph.mutable_node()->Swap(bulk.mutable_node());
    graph.mutable_initializer()->Swap(bulk.mutable_initializer());
  };
  swap_bulk();
  std::string signature =
      Metadata(graph, kGraphMetadata, "pkg.torch.export.ExportedProgram.graph_signature");
  swap_bulk();
  return signature;
}

// An entry is "b_blur: BUFFER target='blur' ...", or in older releases
// "InputSpec(kind=<InputKind.BUFFER: 3>, arg=..., target='blur', ...)".
std::map<std::string, Role> RolesIn(const std::string& signature) {
  const std::vector<absl::string_view> pieces = absl::StrSplit(signature, "target='");
  std::map<std::string, Role> roles;
  for (size_t i = 1; i < pieces.size(); ++i) {
    const auto is_of_kind = [&](const char* kind) {
      return absl::StrContains(pieces[i - 1], absl::StrCat(": ", kind, " ")) ||
             absl::StrContains(pieces[i - 1], absl::StrCat("InputKind.", kind, ":"));
    };
    const std::string name(pieces[i].substr(0, pieces[i].find('\'')));
    if (is_of_kind("PARAMETER")) {
      roles[name] = Role::kParameter;
    } else if (is_of_kind("BUFFER") || is_of_kind("CONSTANT_TENSOR")) {
      roles[name] = Role::kBuffer;
    }
  }
  return roles;
}

// The file has them as Python's list, "['fc.weight', 'val_3']".
std::vector<std::string> SourcesOf(const onnx::ValueInfoProto& value) {
  const std::vector<std::string> pieces =
      absl::StrSplit(Metadata(value, kValueMetadata, "pkg.onnxscript.optimizer.folded_from"), '\'');
  std::vector<std::string> sources;
  for (size_t i = 1; i < pieces.size(); i += 2) sources.push_back(pieces[i]);
  return sources;
}

}  // namespace

OnnxRoles ReadRoles(onnx::GraphProto& graph) {
  OnnxRoles read{.roles = RolesIn(SignatureOf(graph))};
  // Without a signature, any source may be a parameter.
  if (read.roles.empty()) return read;
  std::map<std::string, int> ranks;
  for (const onnx::TensorProto& tensor : graph.initializer())
    ranks[tensor.name()] = tensor.dims_size();
  std::set<std::string> parameters;
  for (const auto& [name, role] : read.roles) {
    if (role == Role::kParameter) parameters.insert(name);
    if (role == Role::kParameter && !ranks.contains(name)) read.absent.insert(name);
  }
  for (const onnx::ValueInfoProto& input : graph.input()) read.absent.erase(input.name());
  for (const onnx::ValueInfoProto& value : graph.value_info()) {
    if (!ranks.contains(value.name())) continue;
    const std::vector<std::string> sources = SourcesOf(value);
    const size_t before = read.folded.size();
    for (const std::string& source : sources) {
      if (!parameters.contains(source)) continue;
      read.folded.push_back({value.name(), source, sources.size() > 1});
      read.absent.erase(source);
      if (!ranks.contains(source) && ranks.at(value.name()) > 0)
        read.roles.emplace(value.name(), Role::kParameter);
    }
    if (!sources.empty() && read.folded.size() == before)
      read.roles.emplace(value.name(), Role::kBuffer);
  }
  return read;
}

}  // namespace zooparity
