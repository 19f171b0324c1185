#ifndef ZOOPARITY_SERVER_ACCESS_TOKEN_SOCKET_H_
#define ZOOPARITY_SERVER_ACCESS_TOKEN_SOCKET_H_

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/address.h"
#include "core/base/descriptor.h"

namespace zooparity {

// The token that a server drew for itself.
struct LocalToken {
  bool operator==(const LocalToken&) const = default;

  // A numeric address that the server holds. The token must be sent to no other.
  std::string address;
  std::string token;
  // Lets a browser in.
  std::string link;
};

// Hands a server's token to the processes of its own user, and to root.
//
// It is the abstract Unix socket "zooparity/token/ADDRESS", which answers with the token and the
// link, each on a line. Unlike a file, such a socket needs no folder that server and client agree
// on, ends with its process, and belongs to one network namespace, as a loopback address does. So a
// token that is found is never stale. The Python client reads it too, in _local_token.py.
class TokenSocket {
 public:
  // Opens one for each address at which this process listens on `port`. Those are read from its
  // sockets, since gRPC is content to get only some of the addresses of a name.
  static absl::StatusOr<std::vector<std::unique_ptr<TokenSocket>>> OpenAll(int port,
                                                                           const std::string& token,
                                                                           const std::string& link);

  TokenSocket(Descriptor listener, std::string answer);
  ~TokenSocket();

 private:
  void Answer(const std::stop_token& stop) const;

  const Descriptor listener_;
  const std::string answer_;
  std::jthread thread_;
};

// Looks for the token of the server at one address. Thread-safe.
class TokenFinder {
 public:
  // Resolves the host, once.
  explicit TokenFinder(const Address& server);

  // Empty unless a server that drew its own token runs there now, and hands it to this user.
  std::optional<LocalToken> Find() const;

 private:
  std::vector<std::string> addresses_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ACCESS_TOKEN_SOCKET_H_
