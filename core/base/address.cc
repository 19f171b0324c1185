#include "core/base/address.h"

#include <arpa/inet.h>
#include <sys/utsname.h>

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace zooparity {

absl::StatusOr<Address> Address::Parse(const std::string& flag, const std::string& text) {
  const size_t colon = text.rfind(':');
  Address address{text.substr(0, colon)};
  if (colon == std::string::npos || address.host.empty() ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(flag, " must be HOST:PORT, not '", text, "'"));
  }
  return address;
}

Address Address::Of(const sockaddr& address) {
  const auto text = [](int family, const void* host) {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    return std::string(inet_ntop(family, host, buffer.data(), buffer.size()));
  };
  if (address.sa_family == AF_INET) {
    const auto& ipv4 = reinterpret_cast<const sockaddr_in&>(address);
    return {text(AF_INET, &ipv4.sin_addr), ntohs(ipv4.sin_port)};
  }
  if (address.sa_family != AF_INET6) return {};
  const auto& ipv6 = reinterpret_cast<const sockaddr_in6&>(address);
  const in6_addr& host = ipv6.sin6_addr;
  return {IN6_IS_ADDR_V4MAPPED(&host) ? text(AF_INET, &host.s6_addr32[3])
                                      : "[" + text(AF_INET6, &host) + "]",
          ntohs(ipv6.sin6_port)};
}

Address Address::OfSocket(int socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  return getsockname(socket, address, &size) == 0 ? Of(*address) : Address();
}

Address::Resolved Address::Resolve() const {
  const std::string name(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &wanted, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

bool Address::IsLoopback() const {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1)
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]" || host == "::1";
}

std::string Address::ReachableHost() const {
  if (host != "0.0.0.0" && host != "[::]") return host;
  utsname machine{};
  return uname(&machine) == 0 ? machine.nodename : host;
}

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

}  // namespace zooparity
