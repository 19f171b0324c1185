#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"
#include "clients/cli/outputs/outputs.h"
#include "clients/cli/terminal/exit.h"
#include "server/workflows/gate/case_result.h"
#include "server/workflows/runner.h"

namespace zooparity::cli {

// Prints how one run ended, writes its files, and gives the exit code. If there is no run or no
// report, JUnit and Markdown say why, under the name of `asked`.
absl::StatusOr<Exit> Present(const Client& client, const RunResult& ran, const Gate& gate,
                             const Outputs& outputs, const v1::Comparison& asked = {});

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_
