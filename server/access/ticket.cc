#include "server/access/ticket.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "server/access/access.h"
#include "server/runs/chunk_store.h"

namespace zooparity {
namespace {

// One end of an IPv4 connection, as /proc/net/tcp spells it. `call` is getsockname or getpeername.
template <typename Call>
std::optional<std::string> EndOf(int connection, Call call) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  if (call(connection, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sin_family != AF_INET)
    return std::nullopt;
  return absl::StrFormat("%08X:%04X", address.sin_addr.s_addr, ntohs(address.sin_port));
}

bool IsPeerThisUser(int connection) {
  constexpr size_t kLocal = 1, kRemote = 2, kUser = 7, kInode = 9;
  const std::optional<std::string> own = EndOf(connection, getsockname),
                                   peer = EndOf(connection, getpeername);
  std::ifstream sockets("/proc/net/tcp");
  for (std::string line; own && peer && std::getline(sockets, line);) {
    const std::vector<std::string> columns = absl::StrSplit(line, ' ', absl::SkipEmpty());
    // A socket that its process has closed has no inode, and may show as root's.
    if (columns.size() > kInode && columns[kLocal] == *peer && columns[kRemote] == *own)
      return columns[kInode] != "0" && columns[kUser] == absl::StrCat(geteuid());
  }
  return false;
}

}  // namespace

absl::StatusOr<Ticket> Ticket::Draw() {
  ASSIGN_OR_RETURN(std::string secret, DrawSecret());
  return Ticket(std::move(secret));
}

bool Ticket::Admits(absl::string_view shown, int connection) const {
  return Clock::now() < expiry_ && DigestOf(shown) == DigestOf(secret_) &&
         IsPeerThisUser(connection);
}

}  // namespace zooparity
