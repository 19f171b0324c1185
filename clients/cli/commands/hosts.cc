#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client.h"
#include "clients/cli/flags/shared_flags.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/fleet/equipment.h"
#include "server/reports/common/table.h"

namespace zooparity::cli {
namespace {

struct HostsFlags {
  Endpoint server = {kDefaultAddress};
  std::string name;
};

std::string LossesOf(const v1::Host& host) { return absl::StrJoin(fleet::LossesOf(host), " and "); }

Row RowOf(const v1::Host& host) {
  std::vector<std::string> state = {host.up() ? "up" : "down"}, backends;
  if (host.drained()) state.emplace_back("drained");
  if (!host.suspect_in().empty()) state.push_back("suspect in run " + host.suspect_in());
  if (const std::string losses = LossesOf(host); !losses.empty()) state.push_back("lost " + losses);
  for (const v1::BackendInfo& backend : host.backends()) {
    if (backend.available()) backends.push_back(backend.name());
  }
  return {host.name(),
          host.kind(),
          absl::StrCat(host.busy_slots(), "/", host.slots()),
          absl::StrCat(host.gpus_size()),
          absl::StrFormat("%.0f", static_cast<double>(host.memory_bytes()) / (1 << 30)),
          absl::StrJoin(backends, ","),
          absl::StrJoin(state, ", ")};
}

absl::StatusOr<Exit> ListHosts(const HostsFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::ListHostsResponse fleet, client.ListHosts());
  if (!fleet.has_fleet())
    return absl::InvalidArgumentError("the server has no hosts: it was started without --queue");
  std::vector<Row> rows = {{"host", "kind", "busy", "GPUs", "GiB a run", "backends", "state"}};
  for (const v1::Host& host : fleet.hosts()) rows.push_back(RowOf(host));
  std::cout << Tabulate(rows) << (fleet.connected() ? "" : "The server cannot reach NATS.\n");
  return Exit::kPass;
}

absl::StatusOr<Exit> DrainHost(const HostsFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::Host host, client.DrainHost(Printable(flags.name), /*resume=*/false));
  std::cout << Printable(host.name())
            << (host.up() ? " finishes what it has, and then takes only runs that name it\n"
                          : " is retired: --each-host and the alerts no longer wait for it\n");
  return Exit::kPass;
}

absl::StatusOr<Exit> ResumeHost(const HostsFlags& flags) {
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::ListHostsResponse before, client.ListHosts());
  ASSIGN_OR_RETURN(const v1::Host host, client.DrainHost(Printable(flags.name), /*resume=*/true));
  const auto earlier = std::ranges::find(before.hosts(), host.name(), &v1::Host::name);
  const std::string lost = earlier == before.hosts().end() ? "" : LossesOf(*earlier);
  std::string text = host.name() + " takes runs again";
  if (!LossesOf(host).empty()) {
    absl::StrAppend(&text, ", but it has lost ", LossesOf(host));
  } else if (!lost.empty()) {
    absl::StrAppend(&text, ", and the loss of ", lost, " is accepted");
  }
  std::cout << Printable(text) << "\n";
  return Exit::kPass;
}

}  // namespace

void AddHosts(Command program) {
  const Command hosts = program.AddFamily("hosts", "List, drain or resume the hosts of a fleet");
  for (const auto& [name, help, run] :
       {std::tuple("list", "Their kinds, backends and states", &ListHosts),
        std::tuple("drain", "Give a host only the runs that name it", &DrainHost),
        std::tuple("resume", "Give it runs again, and clear it of suspicion", &ResumeHost)}) {
    const Command command = hosts.Add(name, help);
    auto& flags = command.Runs<HostsFlags>(run);
    if (run != ListHosts)
      command.Text("host", flags.name, "NAME", "As `hosts list` shows it").Required();
    AddServerFlags(command, flags.server);
  }
}

}  // namespace zooparity::cli
