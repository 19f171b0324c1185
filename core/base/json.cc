#include "core/base/json.h"

#include <google/protobuf/util/json_util.h>

namespace zooparity {

absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, bool indented) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = indented;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  const auto status = MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return json;
}

absl::Status FromJson(const std::string& json, google::protobuf::Message& message,
                      UnknownFields unknown) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = unknown == UnknownFields::kIgnore;
  const auto status = JsonStringToMessage(json, &message, options);
  if (status.ok()) return absl::OkStatus();
  // The parser goes on to draw the place.
  const std::string problem(status.message());
  return absl::InvalidArgumentError(problem.substr(0, problem.find('\n')));
}

}  // namespace zooparity
