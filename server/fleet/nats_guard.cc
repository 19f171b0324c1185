#include "server/fleet/nats_guard.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>

#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/address.h"
#include "core/base/descriptor.h"
#include "core/base/json.h"
#include "core/base/refusal.h"
#include "zooparity/fleet.pb.h"

namespace zooparity::fleet {
namespace {

constexpr const char* kAdvice =
    ", so anyone who reaches it could read uploads and forge results; give NATS a token and name "
    "its file with --queue-credentials, or pass --insecure if that is intended";

struct Endpoint {
  std::string url;
  // Without brackets.
  std::string host;
  std::string port = "4222";
};

Endpoint EndpointOf(const std::string& url) {
  absl::string_view rest = absl::string_view(url).substr(url.find("://") + 3);
  rest = rest.substr(0, rest.find('/'));
  Endpoint endpoint{url};
  if (const size_t colon = rest.rfind(':'); colon != rest.npos && !absl::EndsWith(rest, "]")) {
    endpoint.port = std::string(rest.substr(colon + 1));
    rest = rest.substr(0, colon);
  }
  endpoint.host = std::string(absl::StripSuffix(absl::StripPrefix(rest, "["), "]"));
  return endpoint;
}

// NATS sends it before any TLS, and its library does not pass it on. None if nothing greets, which
// the library will report.
std::optional<NatsGreeting> GreetingOf(const Endpoint& endpoint) {
  constexpr size_t kLongest = 1 << 16;
  const timeval patience{.tv_sec = 2};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(endpoint.host.c_str(), endpoint.port.c_str(), &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
    const Descriptor link(socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(link.get(), SOL_SOCKET, option, &patience, sizeof patience);
    if (connect(link.get(), at->ai_addr, at->ai_addrlen) != 0) continue;
    std::string line;
    for (char next = 0;
         line.size() < kLongest && recv(link.get(), &next, 1, 0) == 1 && next != '\n';)
      line += next;
    if (NatsGreeting greeting; line.starts_with("INFO ") && FromJson(line.substr(5), greeting).ok())
      return greeting;
  }
  return {};
}

}  // namespace

absl::Status CheckGuarded(const Nats::Options& options) {
  if (options.insecure) return absl::OkStatus();
  std::vector<Endpoint> endpoints;
  for (const absl::string_view url : absl::StrSplit(options.url, ',')) {
    const Endpoint& endpoint = endpoints.emplace_back(EndpointOf(std::string(url)));
    if (!Address{endpoint.host}.IsLoopback() && options.credentials.empty() &&
        options.tls_cert.empty())
      return Refusal("there are no credentials for NATS at ", url, kAdvice);
  }
  bool is_in_the_clear = false;
  for (const Endpoint& endpoint : endpoints) {
    const std::optional<NatsGreeting> greeting = GreetingOf(endpoint);
    if (!greeting) continue;
    // By default it listens on all interfaces, whichever one this process uses.
    const bool is_exposed =
        !Address{endpoint.host}.IsLoopback() || !Address{greeting->host()}.IsLoopback();
    if (is_exposed && !greeting->auth_required() && !greeting->tls_verify()) {
      return Refusal("NATS at ", endpoint.url,
                     " listens beyond loopback and asks for no credentials", kAdvice);
    }
    is_in_the_clear |= !Address{endpoint.host}.IsLoopback() && !greeting->tls_required() &&
                       options.tls_ca.empty() && options.tls_cert.empty() &&
                       !endpoint.url.starts_with("tls://");
  }
  if (is_in_the_clear)
    std::cerr
        << "zooparity: without --queue-tls-ca, NATS's traffic crosses the network in the clear\n";
  return absl::OkStatus();
}

}  // namespace zooparity::fleet
