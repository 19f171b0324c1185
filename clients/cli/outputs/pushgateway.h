#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_PUSHGATEWAY_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_PUSHGATEWAY_H_

#include <string>

#include "absl/status/status.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity::cli {

// InvalidArgument unless it is http(s)://HOST[:PORT][/PATH].
absl::Status CheckPushgatewayUrl(const std::string& url);

// Replaces the gauges of each side of a run that has ended. `report` is null unless it finished.
absl::Status PushGauges(const std::string& url, const v1::Run& run, const v1::Report* report);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_PUSHGATEWAY_H_
