#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_

#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"
#include "clients/cli/terminal/exit.h"
#include "server/workflows/gate/case_result.h"
#include "clients/cli/outputs/outputs.h"

namespace zooparity::cli {

// Waits for a run to end, with progress on a terminal.
absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id);

// For a run that has no report, the error says why.
absl::StatusOr<v1::Report> ReportOf(const Client& client, const absl::StatusOr<v1::Run>& run);

// Before a run, so that a job which is killed never publishes the files of an earlier one.
void WriteUnended(const Gate& gate, const Outputs& outputs, const v1::Comparison& asked);

// Prints how one run ended, writes its files, and gives the exit code. If there is no run or no
// report, JUnit and Markdown say why, under the name of `asked`.
absl::StatusOr<Exit> Present(const Client& client, const absl::StatusOr<v1::Run>& run,
                             const Gate& gate, const Outputs& outputs,
                             const v1::Comparison& asked = {});

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTCOME_H_
