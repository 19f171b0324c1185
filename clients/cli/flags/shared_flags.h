#ifndef ZOOPARITY_CLIENTS_CLI_FLAGS_SHARED_FLAGS_H_
#define ZOOPARITY_CLIENTS_CLI_FLAGS_SHARED_FLAGS_H_

#include <string>

#include "clients/cli/connection/endpoint.h"
#include "clients/cli/flags/command.h"
#include "clients/cli/outputs/outputs.h"
#include "server/fleet/nats.h"

namespace zooparity::cli {

inline constexpr const char* kDefaultAddress = "127.0.0.1:7460";

// The groups of flags that several commands have. --help shows the values that they start with.
void AddServerFlags(Command command, Endpoint& server);

// JSON, JUnit and Markdown.
void AddSummaryFlags(Command command, Outputs& outputs);
void AddOutputFlags(Command command, Outputs& outputs, bool is_one_run = true);
// Returns --queue itself.
Flag AddQueueFlags(Command command, fleet::Nats::Options& queue, const std::string& help);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_FLAGS_SHARED_FLAGS_H_
