#ifndef ZOOPARITY_CLIENTS_CLI_FLAGS_GATE_FLAGS_H_
#define ZOOPARITY_CLIENTS_CLI_FLAGS_GATE_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/flags/command.h"
#include "clients/cli/outputs/outputs.h"
#include "server/workflows/gate/case_result.h"
#include "server/workflows/suite/suite.h"

namespace zooparity::cli {

// The flags of a CI job, which compare, suite and benchmark share.
struct GateFlags {
  void AddTo(Command command, bool is_one_run);

  // Checks the outputs, and reads the baseline.
  absl::StatusOr<Gate> OpenGate(const std::vector<std::string>& inputs) const;
  // Those of the CI job, overruled by those of the flags.
  LabelChanges Labels() const;

  Endpoint server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
  std::string baseline;
  std::string fail_on = "any";
  LabelChanges labels;
  std::string request_id;
  bool no_upload = false;
};

// The reports that arguments ask for, even if they cannot be parsed as a whole. A file that another
// argument names too is left out, since it may be an input whose flag was mistyped.
Outputs OutputsAmong(const std::vector<std::string>& arguments);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_FLAGS_GATE_FLAGS_H_
