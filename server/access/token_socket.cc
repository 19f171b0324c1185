#include "server/access/token_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/refusal.h"

namespace zooparity {
namespace {

// `call` is bind or connect.
template <typename Call>
bool AtSocketOf(const std::string& address, const Descriptor& socket, Call call) {
  // The zero byte that begins the path makes it abstract.
  sockaddr_un name{.sun_family = AF_UNIX};
  const size_t length =
      ("zooparity/token/" + address).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&name),
              offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

// In a user namespace, every user whom it does not map shows as the same one.
bool MayStandForOthers(uid_t user) {
  uid_t overflow = 65534;
  std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
  if (user != overflow) return false;
  uid_t inside = 0, outside = 0, mapped = 0;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> mapped;
  return mapped != UINT32_MAX;
}

std::optional<uid_t> PeerOf(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
      MayStandForOthers(peer.uid))
    return std::nullopt;
  return peer.uid;
}

// Itself, or the loopback addresses that it stands for.
std::vector<std::string> Expand(const Address& address) {
  const std::string ipv4 = Address{"127.0.0.1", address.port}.ToString();
  if (address.host == "0.0.0.0") return {ipv4};
  if (address.host == "[::]") return {ipv4, Address{"[::1]", address.port}.ToString()};
  return {address.ToString()};
}

std::set<std::string> AddressesHeld(int port) {
  std::set<std::string> held;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    int socket = -1, listens = 0;
    socklen_t size = sizeof listens;
    if (!absl::SimpleAtoi(entry.path().filename().native(), &socket) ||
        getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) != 0 || listens == 0)
      continue;
    const Address address = Address::OfSocket(socket);
    if (address.port != port) continue;
    for (std::string& each : Expand(address)) held.insert(std::move(each));
  }
  return held;
}

std::optional<LocalToken> Ask(const std::string& address) {
  const Descriptor server(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 10};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(server.get(), SOL_SOCKET, option, &patience, sizeof patience);
  if (!AtSocketOf(address, server, connect) || (geteuid() != 0 && PeerOf(server) != geteuid()))
    return std::nullopt;
  std::array<char, 8192> answer{};
  const ssize_t length =
      TEMP_FAILURE_RETRY(recv(server.get(), answer.data(), answer.size(), MSG_WAITALL));
  if (length <= 0) return std::nullopt;
  const std::pair<std::string, std::string> lines =
      absl::StrSplit(absl::string_view(answer.data(), length), '\n');
  if (!std::ranges::all_of(lines.first, absl::ascii_isalnum)) return std::nullopt;
  return LocalToken{address, lines.first, lines.second};
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<TokenSocket>>> TokenSocket::OpenAll(
    int port, const std::string& token, const std::string& link) {
  std::vector<std::unique_ptr<TokenSocket>> sockets;
  for (const std::string& address : AddressesHeld(port)) {
    Descriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener.valid() || !AtSocketOf(address, listener, bind) ||
        listen(listener.get(), SOMAXCONN) != 0) {
      return Refusal("cannot hand out the token on the Unix socket @zooparity/token/", address,
                     ": ", std::generic_category().message(errno), "; see --token-file");
    }
    sockets.push_back(
        std::make_unique<TokenSocket>(std::move(listener), absl::StrCat(token, "\n", link, "\n")));
  }
  if (sockets.empty()) return Refusal("cannot hand out the token without /proc; see --token-file");
  return sockets;
}

TokenSocket::TokenSocket(Descriptor listener, std::string answer)
    : listener_(std::move(listener)),
      answer_(std::move(answer)),
      thread_([this](const std::stop_token& stop) { Answer(stop); }) {}

TokenSocket::~TokenSocket() {
  thread_.request_stop();
  // This wakes `accept4`.
  shutdown(listener_.get(), SHUT_RDWR);
}

void TokenSocket::Answer(const std::stop_token& stop) const {
  while (!stop.stop_requested()) {
    const Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!client.valid()) {
      // The process may be out of descriptors for a while.
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    } else if (const std::optional<uid_t> user = PeerOf(client); user == geteuid() || user == 0U) {
      send(client.get(), answer_.data(), answer_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    }
  }
}

TokenFinder::TokenFinder(const Address& server) {
  // To gRPC, localhost is both loopback addresses, whatever /etc/hosts says.
  const bool is_localhost = absl::EqualsIgnoreCase(server.host, "localhost");
  const Address::Resolved resolved =
      Address{is_localhost ? "[::]" : server.host, server.port}.Resolve();
  for (const addrinfo* each = resolved.get(); each != nullptr; each = each->ai_next) {
    for (std::string& address : Expand(Address::Of(*each->ai_addr)))
      addresses_.push_back(std::move(address));
  }
}

std::optional<LocalToken> TokenFinder::Find() const {
  for (const std::string& address : addresses_) {
    if (std::optional<LocalToken> found = Ask(address)) return found;
  }
  return std::nullopt;
}

}  // namespace zooparity
