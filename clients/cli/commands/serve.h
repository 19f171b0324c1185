#ifndef ZOOPARITY_CLIENTS_CLI_COMMANDS_SERVE_H_
#define ZOOPARITY_CLIENTS_CLI_COMMANDS_SERVE_H_

#include <chrono>
#include <functional>
#include <string>

#include "clients/cli/flags/command.h"
#include "clients/cli/flags/shared_flags.h"
#include "server/app/service.h"

// What `serve` and `up` have in common.

namespace zooparity::cli {

struct ServeFlags {
  std::string listen = kDefaultAddress;
  std::string metrics_listen = "127.0.0.1:7461";
  std::string public_url;
  Access::Files access;
  bool insecure = false;
  double drain_seconds = 60;
  // All but its ports.
  Service::Options service = {.host = {.memory_wait = std::chrono::minutes(5)}};
};

// `usual_state` is what --help shows as the default of --state.
void AddServeFlags(Command command, ServeFlags& flags, const std::string& usual_state);

// Runs the service until a signal ends it. `on_start` is called once it answers.
absl::StatusOr<Exit> Serve(const ServeFlags& flags,
                           const std::function<void(const Service&)>& on_start);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_COMMANDS_SERVE_H_
