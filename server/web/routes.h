#ifndef ZOOPARITY_SERVER_WEB_ROUTES_H_
#define ZOOPARITY_SERVER_WEB_ROUTES_H_

#include <memory>
#include <string>
#include <utility>

#include "server/api/api.h"
#include "server/metrics/metrics.h"
#include "server/web/http/messages.h"
#include "server/web/pages/pages.h"

namespace zooparity {

// What each path of the HTTP port does. Only a POST changes anything.
class Routes final : public Site {
 public:
  // As for Pages.
  Routes(Api& api, Metrics& metrics, std::string api_address)
      : api_(api), metrics_(metrics), pages_(api, metrics, std::move(api_address)) {}

  absl::StatusOr<Response> Get(const Request& request) override;
  absl::StatusOr<std::unique_ptr<Receiver>> Post(const Request& request, int64_t length) override;

 private:
  absl::StatusOr<Response> Find(const Request& request);
  absl::StatusOr<Response> Health();
  absl::StatusOr<Response> FileOfSuite(const std::string& suite_id, const std::string& name);

  Api& api_;
  Metrics& metrics_;
  Pages pages_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_ROUTES_H_
