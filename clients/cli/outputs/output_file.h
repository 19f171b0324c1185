#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUT_FILE_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUT_FILE_H_

#include <string>

#include "absl/status/statusor.h"

namespace zooparity::cli {

// The path that stands for standard output.
inline constexpr const char* kStandardOutput = "-";

// To be asked before a run, so that no result is lost to a mistyped folder. It touches nothing.
absl::Status CheckWritable(const std::string& path);

// Passes on the error of `contents`, if it has one. An error of standard output is left to
// StandardOutput, which reports it and decides the exit code.
absl::Status WriteOutput(const std::string& path, const absl::StatusOr<std::string>& contents);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUT_FILE_H_
