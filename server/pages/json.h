#ifndef ZOOPARITY_SERVER_PAGES_JSON_H_
#define ZOOPARITY_SERVER_PAGES_JSON_H_

#include <google/protobuf/message.h>

#include <string>

#include "absl/status/statusor.h"

namespace zooparity {

// Protobuf's JSON, with the field names of the .proto file and with default values.
absl::StatusOr<std::string> ToJson(const google::protobuf::Message& message, bool indented = true);

// Passes over the fields that it does not know.
absl::Status FromJson(const std::string& json, google::protobuf::Message& message);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_PAGES_JSON_H_
