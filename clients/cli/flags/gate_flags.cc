#include "clients/cli/flags/gate_flags.h"

#include <map>

#include "clients/cli/flags/ci_labels.h"
#include "clients/cli/flags/shared_flags.h"
#include "core/base/status_macros.h"
#include "server/workflows/gate/result_files.h"

namespace zooparity::cli {

void GateFlags::AddTo(Command command, bool is_one_run) {
  AddOutputFlags(command, outputs, is_one_run);
  command
      .Switch(
          "--no-reproducers", [this] { outputs.reproducers.clear(); }, "Save none")
      .Excludes("--reproducers");
  command.Text("--pushgateway", outputs.pushgateway, "URL", "Push the gauges there");

  command.BeginGroup("CI");
  command.Text("--baseline", baseline, "FILE",
               "An earlier --json: sort findings into new, existing and fixed");
  command.Choice("--fail-on", fail_on, {"any", "new"},
                 "any finding, or only one that is new [any]");
  command.Labels(labels, "May be repeated [commit, branch and pull_request, from the CI job]");
  command.Text("--request-id", request_id, "ID",
               "The same id again returns the server's earlier run");

  AddServerFlags(command, server);
  command
      .Switch("--no-upload", no_upload,
              "The paths are the server's, even where they exist here too")
      .Needs("--server");
}

absl::StatusOr<Gate> GateFlags::OpenGate(const std::vector<std::string>& inputs) const {
  RETURN_IF_ERROR(outputs.Check(inputs));
  Gate gate{.fail_on_new = fail_on == "new", .server = server.address};
  if (!baseline.empty()) {
    ASSIGN_OR_RETURN(gate.baseline, ReadSuiteReport(baseline));
  }
  return gate;
}

LabelChanges GateFlags::Labels() const {
  LabelChanges changes = labels;
  for (const auto& [name, value] : CiLabels()) {
    if (!value.empty()) changes.emplace(name, value);
  }
  return changes;
}

Outputs OutputsAmong(const std::vector<std::string>& arguments) {
  Outputs outputs;
  const std::map<std::string, std::string*> paths = {{"--json", &outputs.json},
                                                     {"--protobuf", &outputs.protobuf},
                                                     {"--html", &outputs.html},
                                                     {"--junit", &outputs.junit},
                                                     {"--markdown", &outputs.markdown}};
  std::vector<std::string> others;
  std::string flag;
  for (const std::string& argument : arguments) {
    std::string value = argument;
    if (argument.starts_with("--")) {
      const size_t equals = argument.find('=');
      flag = argument.substr(0, equals);
      if (equals == std::string::npos) continue;
      value = argument.substr(equals + 1);
    }
    if (flag == "--backend") value = value.substr(value.find(':') + 1);
    (paths.contains(flag) ? *paths.at(flag) : others.emplace_back()) = value;
    flag.clear();
  }
  return outputs.Sparing(others);
}

}  // namespace zooparity::cli
