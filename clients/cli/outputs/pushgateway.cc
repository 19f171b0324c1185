#include "clients/cli/outputs/pushgateway.h"

#include <httplib.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "core/base/refusal.h"
#include "server/metrics/side_gauges.h"

namespace zooparity::cli {
namespace {

constexpr std::chrono::seconds kPatience(30);

// Up to where the path begins.
std::string OriginOf(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

// In base64, a value may have any character; an empty one is written as padding.
std::string GroupOf(const Labels& labels) {
  std::string path = "/metrics/job/zooparity";
  for (const auto& [name, value] : labels)
    absl::StrAppend(&path, "/", name, "@base64/",
                    value.empty() ? "=" : absl::WebSafeBase64Escape(value));
  return path;
}

}  // namespace

absl::Status CheckPushgatewayUrl(const std::string& url) {
  const bool has_scheme = url.starts_with("http://") || url.starts_with("https://");
  if (has_scheme && !OriginOf(url).ends_with("//") &&
      url.find_first_of("@?# ") == std::string::npos)
    return absl::OkStatus();
  return Refusal(
      "--pushgateway must be http://HOST:PORT or https://HOST:PORT, with a path if it has one");
}

absl::Status PushGauges(const std::string& url, const v1::Run& run, const v1::Report* report) {
  // A gateway that hangs up must not end the process, whose exit code is the verdict.
  signal(SIGPIPE, SIG_IGN);
  const std::string origin = OriginOf(url),
                    prefix(absl::StripSuffix(url.substr(origin.size()), "/"));
  httplib::Client gateway(origin);
  gateway.set_connection_timeout(kPatience);
  gateway.set_read_timeout(kPatience);
  gateway.set_write_timeout(kPatience);
  for (const SideGauges& side : GaugesOf(run, report, /*public_url=*/"")) {
    constexpr const char* kFormat = "text/plain; version=0.0.4";
    const std::string group = prefix + GroupOf(side.labels);
    // POST replaces only the metrics that it names, and so leaves an earlier run's findings.
    const httplib::Result reply =
        side.conclusive
            ? gateway.Put(group, Exposition::Join({&side.status, &side.summary, &side.layers}),
                          kFormat)
            : gateway.Post(group, Exposition::Join({&side.status}), kFormat);
    if (reply && reply->status / 100 == 2) continue;
    return absl::UnavailableError(
        absl::StrCat("cannot push the metrics to ", url, ": ",
                     reply ? absl::StrCat("it answered ", reply->status, " ", Quoted(reply->body))
                           : "it did not answer (" + to_string(reply.error()) + ")"));
  }
  return absl::OkStatus();
}

}  // namespace zooparity::cli
