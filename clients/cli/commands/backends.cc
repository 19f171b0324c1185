#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client.h"
#include "clients/cli/flags/shared_flags.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/reports/common/table.h"

namespace zooparity::cli {
namespace {

absl::StatusOr<Exit> ListBackends(const Endpoint& server) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(server));
  ASSIGN_OR_RETURN(const v1::ListBackendsResponse response, client.ListBackends());
  for (const v1::BackendInfo& backend : response.backends()) {
    const std::map<std::string, std::string> facts(backend.environment().begin(),
                                                   backend.environment().end());
    std::cout << backend.name() << ": "
              << (backend.available() ? "available" : "unavailable: " + backend.reason()) << "\n";
    std::vector<Row> lines;
    if (!backend.summary().empty()) lines.push_back({backend.summary()});
    if (!facts.empty()) lines.push_back({absl::StrJoin(facts, ", ", absl::PairFormatter(" "))});
    std::vector<Row> options;
    for (const v1::BackendOption& option : backend.options()) {
      options.push_back({absl::StrCat(option.key(), "=", option.default_value()),
                         absl::StrCat(option.help(), " (", AllowedValues(option), ")")});
    }
    std::cout << Tabulate(lines, "  ") << Tabulate(options, "    ") << "\n";
  }
  return Exit::kPass;
}

}  // namespace

void AddBackends(Command program) {
  const Command command =
      program.Add("backends", "List the backends, their keys, and whether they can run");
  AddServerFlags(command, command.Runs<Endpoint>(ListBackends));
}

}  // namespace zooparity::cli
