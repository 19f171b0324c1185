#ifndef ZOOPARITY_CORE_BASE_JSON_H_
#define ZOOPARITY_CORE_BASE_JSON_H_

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/statusor.h"

namespace zooparity {

enum class UnknownFields : bool { kIgnore, kRefuse };

// Protobuf's JSON, with the field names of the .proto file and with default values.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, bool indented = true);

absl::Status FromJson(const std::string& json, google::protobuf::Message& message,
                      UnknownFields unknown = UnknownFields::kIgnore);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_JSON_H_
