#ifndef ZOOPARITY_SERVER_WEB_HTTP_ADMISSION_H_
#define ZOOPARITY_SERVER_WEB_HTTP_ADMISSION_H_

#include <optional>
#include <string>

#include "server/access/access.h"
#include "server/access/cross_site.h"
#include "server/access/ticket.h"
#include "server/web/http/messages.h"

// NOLINTNEXTLINE(readability-identifier-naming): the library's own name.
struct MHD_Connection;

namespace zooparity {

// Empty if the request has none.
std::string HeaderOf(MHD_Connection* connection, const char* name);

// Decides which requests the HTTP port answers. Thread-safe.
struct Admission {
  // If a link lets the browser in, this sets the request's key and the response's cookie.
  absl::Status Admit(MHD_Connection* connection, bool is_change, Request& request,
                     Response& response) const;

  const Access& access;
  CrossSiteRules cross_site;
  bool is_on_loopback = false;
  // Stands for the token that `access` drew.
  std::optional<Ticket> ticket;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_HTTP_ADMISSION_H_
