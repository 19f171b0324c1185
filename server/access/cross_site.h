#ifndef ZOOPARITY_SERVER_ACCESS_CROSS_SITE_H_
#define ZOOPARITY_SERVER_ACCESS_CROSS_SITE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace zooparity {

// The headers in which a browser says whose page made a request. No page can forge them. Each is
// empty if the request lacks it.
struct Provenance {
  std::string host;
  std::string origin;
  // Sec-Fetch-Site and Sec-Fetch-Dest, which a browser sends only over HTTPS or to loopback.
  std::string site;
  std::string destination;
};

// Keeps another site's page from using the server through a user's browser. Another port of the
// same host is another site. Each check gives PermissionDenied.
class CrossSiteRules {
 public:
  // Where browsers are known to reach the server, such as "https://parity.example.com/z".
  explicit CrossSiteRules(const std::vector<std::string>& urls);

  // Another site may link to a page, but not embed or fetch it.
  absl::Status CheckRead(const Provenance& request) const;
  absl::Status CheckChange(const Provenance& request) const;
  // For a browser that showed no credentials. Any site can point its own name at this machine, and
  // its pages then count as the server's: that is DNS rebinding.
  absl::Status CheckHost(const std::string& host) const;

 private:
  bool IsOwn(const Provenance& request) const;

  // Each is SCHEME://HOST[:PORT], in lower case.
  std::vector<std::string> origins_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ACCESS_CROSS_SITE_H_
