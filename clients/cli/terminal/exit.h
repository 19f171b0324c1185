#ifndef ZOOPARITY_CLIENTS_CLI_TERMINAL_EXIT_H_
#define ZOOPARITY_CLIENTS_CLI_TERMINAL_EXIT_H_

#include "absl/status/status.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity::cli {

enum class Exit { kPass = 0, kFault = 1, kBadInput = 2, kNoVerdict = 3 };

Exit ExitOf(const absl::Status& error);

// `delivered` is whether every file was written. A fault stays a fault, even if its report is lost.
Exit ExitOf(v1::Outcome outcome, bool delivered);
Exit ExitOf(v1::Verdict verdict, bool delivered);

// Prints an error, if it is one. Returns whether all was well.
bool WarnOf(const absl::Status& status);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_TERMINAL_EXIT_H_
