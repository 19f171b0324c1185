#include "server/rpc/address.h"

#include <arpa/inet.h>
#include <sys/utsname.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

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

bool Address::IsLoopback() const {
  in_addr ipv4{};
  if (inet_pton(AF_INET, host.c_str(), &ipv4) == 1)
    return ntohl(ipv4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  return host == "localhost" || host == "[::1]";
}

std::string Address::ReachableHost() const {
  if (host != "0.0.0.0" && host != "[::]") return host;
  utsname machine{};
  return uname(&machine) == 0 ? machine.nodename : host;
}

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

}  // namespace zooparity
