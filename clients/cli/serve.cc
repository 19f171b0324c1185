#include <iostream>

#include "absl/strings/strip.h"
#include "clients/cli/commands.h"
#include "clients/cli/end_signals.h"
#include "models/files/refusal.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity::cli {
namespace {

absl::StatusOr<Service::Ports> PortsOf(const ServeFlags& flags) {
  Service::Ports ports{.public_url = std::string(absl::StripSuffix(flags.public_url, "/"))};
  const bool is_url =
      flags.public_url.starts_with("http://") || flags.public_url.starts_with("https://");
  if (!flags.public_url.empty() && (!is_url || !IsUtf8(flags.public_url)))
    return Refusal("--public-url must begin with http:// or https://");
  ASSIGN_OR_RETURN(ports.api, Address::Parse("--listen", flags.listen));
  ASSIGN_OR_RETURN(ports.web, Address::Parse("--metrics-listen", flags.metrics_listen));
  ASSIGN_OR_RETURN(ports.access, Access::Load(flags.access));

  const Address& exposed = ports.api.IsLoopback() ? ports.web : ports.api;
  const Access& access = ports.access;
  if (exposed.IsLoopback() || flags.insecure) return ports;
  if (!access.uses_tls() && !access.wants_token()) {
    return Refusal("anyone who reaches ", exposed.ToString(),
                   " could use the service; give it --tls-cert and --token-file, or --insecure if "
                   "that is intended");
  }
  if (!access.uses_tls())
    std::cerr << "zooparity: without --tls-cert, tokens cross the network in the clear\n";
  if (!access.wants_token() && !access.wants_certificate())
    std::cerr << "zooparity: without --token-file or --tls-client-ca, anyone may use the service\n";
  return ports;
}

}  // namespace

absl::StatusOr<Exit> Serve(const ServeFlags& flags) {
  const EndSignals signals;
  Service::Options options = flags.service;
  ASSIGN_OR_RETURN(options.ports, PortsOf(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<Service> service, Service::Start(options));
  std::cout << "zooparity is listening on " << service->api_address().ToString()
            << ", with metrics at " << service->web_url() << "/metrics\n"
            << std::flush;
  const int signal = signals.Wait();
  // A second signal ends the process at once, which loses nothing that is in a state folder.
  signals.Release();
  if (signal == SIGTERM) service->Drain(RunQueue::Seconds(flags.drain_seconds));
  return Exit::kPass;
}

}  // namespace zooparity::cli
