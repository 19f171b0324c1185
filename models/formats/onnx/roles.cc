#include "models/formats/onnx/roles.h"

#include <google/protobuf/unknown_field_set.h>

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace zooparity {
namespace {

// By the field's number, since the installed schema may be older than GraphProto.metadata_props.
std::string Metadata(onnx::GraphProto& graph, const std::string& key) {
  constexpr int kMetadataProps = 16;
  onnx::GraphProto bulk;
  const auto swap_bulk = [&] {
    graph.mutable_node()->Swap(bulk.mutable_node());
    graph.mutable_initializer()->Swap(bulk.mutable_initializer());
  };
  swap_bulk();
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(graph.SerializeAsString());
  swap_bulk();
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    onnx::StringStringEntryProto entry;
    if (field.number() == kMetadataProps && field.type() == field.TYPE_LENGTH_DELIMITED &&
        entry.ParseFromString(field.length_delimited()) && entry.key() == key)
      return entry.value();
  }
  return "";
}

}  // namespace

// An entry is "b_blur: BUFFER target='blur' ...", or in older releases
// "InputSpec(kind=<InputKind.BUFFER: 3>, arg=..., target='blur', ...)".
OnnxRoles ReadRoles(onnx::GraphProto& graph) {
  const std::string signature = Metadata(graph, "pkg.torch.export.ExportedProgram.graph_signature");
  const std::vector<absl::string_view> pieces = absl::StrSplit(signature, "target='");
  OnnxRoles roles;
  for (size_t i = 1; i < pieces.size(); ++i) {
    const auto is_of_kind = [&](const char* kind) {
      return absl::StrContains(pieces[i - 1], absl::StrCat(": ", kind, " ")) ||
             absl::StrContains(pieces[i - 1], absl::StrCat("InputKind.", kind, ":"));
    };
    const std::string name(pieces[i].substr(0, pieces[i].find('\'')));
    if (is_of_kind("PARAMETER")) {
      roles[name] = Declaration::Role::kParameter;
    } else if (is_of_kind("BUFFER") || is_of_kind("CONSTANT_TENSOR")) {
      roles[name] = Declaration::Role::kBuffer;
    }
  }
  return roles;
}

}  // namespace zooparity
