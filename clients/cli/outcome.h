#ifndef ZOOPARITY_CLIENTS_CLI_OUTCOME_H_
#define ZOOPARITY_CLIENTS_CLI_OUTCOME_H_

#include <string>

#include "clients/cli/client.h"
#include "clients/cli/commands.h"

namespace zooparity::cli {

// Waits for a run to end, with progress on a terminal.
absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id);

// Prints how a run ended, writes its report to `json` unless that is empty, and gives the exit
// code.
absl::StatusOr<Exit> Present(const Client& client, const v1::Run& run, const std::string& server,
                             const std::string& json);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTCOME_H_
