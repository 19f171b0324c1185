#ifndef ZOOPARITY_SERVER_RPC_ADDRESS_H_
#define ZOOPARITY_SERVER_RPC_ADDRESS_H_

#include <string>

#include "absl/status/statusor.h"

namespace zooparity {

// Where a server listens.
struct Address {
  // HOST:PORT, with an IPv6 host in brackets. `flag` is for the message.
  static absl::StatusOr<Address> Parse(const std::string& flag, const std::string& text);

  bool IsLoopback() const;
  // The host; or this machine's name, if it stands for all its interfaces.
  std::string ReachableHost() const;
  std::string ToString() const;

  std::string host;
  int port = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_ADDRESS_H_
