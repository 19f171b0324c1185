#ifndef ZOOPARITY_CLIENTS_CLI_JSON_REPORT_H_
#define ZOOPARITY_CLIENTS_CLI_JSON_REPORT_H_

#include <string>

#include "absl/status/status.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

// The path that stands for standard output.
inline constexpr const char* kStandardOutput = "-";

// To be asked before a run, so that no result is lost to a mistyped folder. It touches nothing.
absl::Status CheckWritable(const std::string& path);

// Protobuf's JSON, with the field names of the .proto file and with default values.
absl::Status WriteJson(const v1::Report& report, const std::string& path);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_JSON_REPORT_H_
