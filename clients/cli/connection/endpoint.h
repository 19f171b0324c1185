#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_ENDPOINT_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_ENDPOINT_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace zooparity::cli {

// How to reach a server. The environment fills in the paths that are empty.
struct Endpoint {
  // Empty: a service in this process.
  std::string address;
  // Any of the three files implies it.
  bool tls = false;
  std::string tls_ca;
  std::string tls_cert;
  std::string tls_key;
  std::string token_file;
  // Seconds to wait for a server that is away. Unset: none until it has answered once.
  std::optional<double> wait;

  // Connects to `target`: the address, or one of the numeric addresses that it stands for.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenChannel(const std::string& target) const;
  // The one that the user gave. Empty if there is none.
  absl::StatusOr<std::string> Token() const;
};

// Empty if it is not set.
std::string Environment(const char* variable);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_ENDPOINT_H_
