#ifndef ZOOPARITY_SERVER_RPC_WEB_SERVER_H_
#define ZOOPARITY_SERVER_RPC_WEB_SERVER_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "server/rpc/access.h"
#include "server/rpc/address.h"

namespace httplib {
class Server;
}  // namespace httplib

namespace zooparity {

struct Page {
  std::string content_type;
  std::string body;
};

// Answers GET over HTTP, or HTTPS, under the rules of an Access.
class WebServer {
 public:
  // The one path that needs no token or certificate.
  static constexpr const char* kHealthPath = "/healthz";

  // Called from several threads at once.
  using Pages = std::function<absl::StatusOr<Page>(const std::string& path)>;

  // `access` must outlive it.
  static absl::StatusOr<std::unique_ptr<WebServer>> Bind(const Address& address,
                                                         const Access& access);
  ~WebServer();

  int port() const { return port_; }

  void Serve(Pages pages);

 private:
  WebServer(std::unique_ptr<httplib::Server> server, int port, const Access& access);

  const std::unique_ptr<httplib::Server> server_;
  const int port_;
  const Access& access_;
  std::jthread thread_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_WEB_SERVER_H_
