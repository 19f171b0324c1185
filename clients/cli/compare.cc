#include "clients/cli/commands.h"
#include "clients/cli/outcome.h"
#include "clients/cli/runner.h"
#include "proto/status_macros.h"

namespace zooparity::cli {

absl::StatusOr<Exit> Compare(const CompareFlags& flags) {
  RETURN_IF_ERROR(CheckOutputs(flags.outputs));
  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::Run run, runner.Run(flags.request, /*upload=*/!flags.no_upload));
  return Present(runner.client(), run, flags.server, flags.outputs);
}

}  // namespace zooparity::cli
