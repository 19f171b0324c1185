#include <iostream>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands.h"
#include "clients/cli/end_signals.h"
#include "proto/status_macros.h"
#include "server/app/service.h"

namespace zooparity::cli {
namespace {

absl::StatusOr<Service::Options> OptionsOf(const ServeFlags& flags) {
  Service::Options options{.policy = {flags.allow_injection},
                           .data_roots = {flags.data_roots.begin(), flags.data_roots.end()},
                           .upload_limit = flags.upload_limit_mib << 20};
  ASSIGN_OR_RETURN(const Address listen, Address::Parse("--listen", flags.listen));
  options.listen = listen;
  ASSIGN_OR_RETURN(options.metrics_listen,
                   Address::Parse("--metrics-listen", flags.metrics_listen));
  if (!flags.state.empty()) options.state = flags.state;
  if (!listen.IsLoopback() && !flags.insecure) {
    return absl::InvalidArgumentError(
        absl::StrCat("the API has no authentication, so anyone who reaches ", flags.listen,
                     " could use it; add --insecure if that is intended"));
  }

  return options;
}

}  // namespace

absl::StatusOr<Exit> Serve(const ServeFlags& flags) {
  const EndSignals signals;
  ASSIGN_OR_RETURN(const Service::Options options, OptionsOf(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<Service> service, Service::Start(options));
  std::cout << "zooparity is listening on " << options.listen->host << ":" << service->port()
            << ", with metrics at http://" << options.metrics_listen->host << ":"
            << service->metrics_port() << "/metrics\n"
            << std::flush;
  signals.Wait();
  signals.Release();
  return Exit::kPass;
}

}  // namespace zooparity::cli
