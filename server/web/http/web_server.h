#ifndef ZOOPARITY_SERVER_WEB_HTTP_WEB_SERVER_H_
#define ZOOPARITY_SERVER_WEB_HTTP_WEB_SERVER_H_

#include <memory>

#include "core/base/address.h"
#include "server/web/http/admission.h"
#include "server/web/http/messages.h"

namespace zooparity {

// Answers GET and POST over HTTP, or HTTPS. Each connection has a thread, so one that is idle or
// slow holds up no other.
class WebServer {
 public:
  static absl::StatusOr<std::unique_ptr<WebServer>> Bind(const Address& address);
  // Closes every connection.
  ~WebServer();

  // The numeric one that was bound.
  const Address& address() const;

  // The admission's Access must outlive the server.
  absl::Status Serve(std::unique_ptr<Site> site, const Admission& admission);

 private:
  struct State;

  explicit WebServer(std::unique_ptr<State> state);

  const std::unique_ptr<State> state_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_HTTP_WEB_SERVER_H_
