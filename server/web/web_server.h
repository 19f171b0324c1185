#ifndef ZOOPARITY_SERVER_WEB_WEB_SERVER_H_
#define ZOOPARITY_SERVER_WEB_WEB_SERVER_H_

#include <functional>
#include <memory>
#include <string>

#include "core/base/address.h"
#include "server/access/access.h"

namespace zooparity {

struct Page {
  std::string content_type;
  std::string body;
};

// Answers GET over HTTP, or HTTPS, under the rules of an Access. Each connection has a thread, so
// one that is idle or slow holds up no other.
class WebServer {
 public:
  // It needs no token or certificate.
  static constexpr const char* kHealthPath = "/healthz";
  // On loopback, it needs no token that the server drew itself, which Prometheus could not know.
  static constexpr const char* kMetricsPath = "/metrics";

  // Called from several threads at once.
  using Pages = std::function<absl::StatusOr<Page>(const std::string& path)>;

  // `access` must outlive it.
  static absl::StatusOr<std::unique_ptr<WebServer>> Bind(const Address& address,
                                                         const Access& access);
  // Closes every connection.
  ~WebServer();

  // The numeric one that was bound.
  const Address& address() const;

  absl::Status Serve(Pages pages);

 private:
  struct State;

  explicit WebServer(std::unique_ptr<State> state);

  const std::unique_ptr<State> state_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_WEB_SERVER_H_
