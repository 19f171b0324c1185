#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"

namespace zooparity::cli {

struct UploadSummary {
  int64_t needed_bytes = 0;
  // The server had the rest.
  int64_t sent_bytes = 0;
};

// Sends what the request's runs read of this machine's files, and enters it in `request.uploads`.
// A path that does not exist here is left for the server to find. The request must have its
// seed, since the records depend on it.
absl::StatusOr<UploadSummary> UploadFiles(const Client& client, v1::Comparison& request);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_
