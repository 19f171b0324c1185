#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include "absl/strings/strip.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/terminal/end_signals.h"
#include "clients/cli/terminal/standard_output.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/access/token_socket.h"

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

  if (flags.insecure) return ports;

  const Address& exposed = ports.api.IsLoopback() ? ports.web : ports.api;
  Access& access = ports.access;
  if (!exposed.IsLoopback() && !access.uses_tls()) {
    if (!access.wants_token()) {
      return Refusal("serving on ", exposed.ToString(),
                     " needs --tls-cert and --token-file; or --insecure, with which anyone who "
                     "reaches it can use the service");
    }
    std::cerr << "zooparity: without --tls-cert, tokens cross the network in the clear\n";
  }
  // TLS alone keeps nobody out.
  if (!access.wants_token() && !access.wants_certificate()) RETURN_IF_ERROR(access.DrawToken());
  return ports;
}

// Each connection takes a descriptor, and the usual soft limit is 1,024.
void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::string Greeting(const Service& service) {
  const std::string address = service.api_address().ToString();
  std::string text = absl::StrCat("zooparity is listening on ", address, ", with metrics at ",
                                  service.web_url(), "/metrics\n");
  if (service.token_link().empty()) return text;
  absl::StrAppend(&text, "Your own clients find its token by themselves. For a browser, ");
  if (!OthersMayReadStandardOutput())
    return absl::StrCat(text, "open ", service.token_link(), "\n");
  return absl::StrCat(text, "`zooparity token --link --server ", address,
                      "` prints a link, which is left out of a log that others can read.\n");
}

}  // namespace

absl::StatusOr<Exit> Serve(const ServeFlags& flags) {
  const EndSignals signals;
  // Neither a client nor a reader of the log ends the server by going away.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseFileLimit();
  Service::Options options = flags.service;
  ASSIGN_OR_RETURN(options.ports, PortsOf(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<Service> service, Service::Start(options));
  std::cout << Greeting(*service) << std::flush;
  const int signal = signals.Wait();
  // A second signal ends the process at once, which loses nothing that is in a state folder.
  signals.Release();
  if (signal == SIGTERM) service->Drain(RunQueue::Seconds(flags.drain_seconds));
  return Exit::kPass;
}

absl::StatusOr<Exit> PrintToken(const TokenFlags& flags) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse("--server", flags.server));
  const std::optional<LocalToken> found = TokenFinder(address).Find();
  if (!found) {
    return absl::NotFoundError(absl::StrCat(
        "no server of yours on this machine has a token for ", flags.server,
        "; a server draws one unless it is given --token-file, --tls-client-ca or --insecure"));
  }
  std::cout << Printable(flags.link ? found->link : found->token) << "\n";
  return Exit::kPass;
}

}  // namespace zooparity::cli
