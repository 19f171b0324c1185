#ifndef ZOOPARITY_CORE_BASE_ADDRESS_H_
#define ZOOPARITY_CORE_BASE_ADDRESS_H_

#include <netdb.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace zooparity {

// A host and a port, as a server listens on or a client connects to.
struct Address {
  using Resolved = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

  // HOST:PORT, with an IPv6 host in brackets. `flag` is for the message.
  static absl::StatusOr<Address> Parse(const std::string& flag, const std::string& text);
  // Numeric, with an IPv4 address that is mapped into IPv6 written as IPv4. Empty if it is not IP.
  static Address Of(const sockaddr& address);
  static Address OfSocket(int socket);

  // For TCP. Null if the host is unknown.
  Resolved Resolve() const;
  bool IsLoopback() const;
  // The host; or this machine's name, if it stands for all its interfaces.
  std::string ReachableHost() const;
  std::string ToString() const;

  std::string host;
  int port = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_ADDRESS_H_
