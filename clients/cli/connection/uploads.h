#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"

namespace zooparity::cli {

// What has been uploaded for one or more requests.
struct Uploaded {
  // On standard error, unless there was nothing.
  void Announce() const;

  int64_t needed_bytes = 0;
  // The server had the rest.
  int64_t sent_bytes = 0;
  // The entry for Comparison.uploads, by path, so that a suite reads each file once.
  std::map<std::string, std::string> whole_files;
};

// Sends what the request's runs read of this machine's files, and enters it in `request.uploads`.
// A path that does not exist here is left for the server to find. The request must have its
// seed, since the records depend on it.
absl::Status UploadFiles(const Client& client, v1::Comparison& request, Uploaded& uploaded);

// Protobuf would send a request with other text than UTF-8, and the server would fail to parse it.
absl::Status CheckText(const v1::Comparison& request);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_UPLOADS_H_
