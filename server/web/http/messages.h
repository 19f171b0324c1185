#ifndef ZOOPARITY_SERVER_WEB_HTTP_MESSAGES_H_
#define ZOOPARITY_SERVER_WEB_HTTP_MESSAGES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// It needs no token or certificate.
inline constexpr const char* kHealthPath = "/healthz";
// On loopback, it needs no token that the server drew itself, which Prometheus could not know.
inline constexpr const char* kMetricsPath = "/metrics";

// The names and values of a query or a form, in their order.
struct UrlFields {
  // Takes application/x-www-form-urlencoded. Refuses what is not UTF-8.
  static absl::StatusOr<UrlFields> Parse(absl::string_view encoded);

  // The first value of that name, without spaces around it; or empty.
  std::string Get(absl::string_view name) const;
  std::vector<std::string> All(absl::string_view name) const;
  // Leaves out the empty values.
  std::string Encode() const;

  std::vector<std::pair<std::string, std::string>> pairs;
};

// One that has been admitted.
struct Request {
  std::string path;
  UrlFields query;
  // It prefers an error as a page, and not as a line of text.
  bool accepts_html = false;
  // A page that is open asks for itself again.
  bool is_poll = false;
  // For the browser to keep: see Access::KeyFor. Set only if the request showed a token in its
  // link.
  std::string key;
};

struct Response {
  std::string content_type;
  std::string body;
  unsigned status = 200;
  std::map<std::string, std::string> headers;
};

unsigned HttpStatusOf(const absl::Status& status);

// Takes the body of a POST as it arrives.
class Receiver {
 public:
  virtual ~Receiver() = default;

  virtual absl::Status Append(absl::string_view bytes) = 0;
  // Not called if the body was cut off, or a part of it refused.
  virtual absl::StatusOr<Response> Finish() = 0;
};

// What a WebServer serves. It is called from several threads at once.
class Site {
 public:
  virtual ~Site() = default;

  virtual absl::StatusOr<Response> Get(const Request& request) = 0;
  // Called before any of the body is read, so an error refuses all `length` bytes of it.
  virtual absl::StatusOr<std::unique_ptr<Receiver>> Post(const Request& request,
                                                         int64_t length) = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_HTTP_MESSAGES_H_
