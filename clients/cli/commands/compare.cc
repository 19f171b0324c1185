#include <cstdio>
#include <iostream>

#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/ci_labels.h"
#include "server/workflows/gate/result_files.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/connection/client_runner.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {

absl::StatusOr<Gate> GateFlags::Open() const {
  RETURN_IF_ERROR(outputs.Check());
  Gate gate{.fail_on_new = fail_on == "new", .server = server.address};
  if (!baseline.empty()) {
    ASSIGN_OR_RETURN(gate.baseline, ReadSuiteReport(baseline));
  }
  return gate;
}

void GateFlags::Label(google::protobuf::Map<std::string, std::string>& labelled) const {
  for (const auto& [name, value] : CiLabels()) {
    if (!value.empty()) labelled[name] = value;
  }
  for (const auto& [name, value] : labels) {
    labelled[name] = value;
    if (value.empty()) labelled.erase(name);
  }
}

absl::StatusOr<Exit> Compare(const CompareFlags& flags) {
  ASSIGN_OR_RETURN(const Gate gate, flags.Open());
  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  v1::Comparison request = flags.request;
  flags.Label(*request.mutable_labels());
  if (flags.after_input && std::cin.get() == EOF)
    return absl::CancelledError("standard input ended empty, so nothing was run");
  gate.AddBaseline(request);
  flags.outputs.RemoveEarlierReports(flags.baseline);
  WriteUnended(gate, flags.outputs, request);
  return Present(runner.client(), runner.Run(request, {flags.request_id, !flags.no_upload}), gate,
                 flags.outputs, request);
}

}  // namespace zooparity::cli
