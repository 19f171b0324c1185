#ifndef ZOOPARITY_SERVER_WEB_PAGES_PAGES_H_
#define ZOOPARITY_SERVER_WEB_PAGES_PAGES_H_

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "server/api/api.h"
#include "server/metrics/metrics.h"
#include "server/web/http/messages.h"
#include "server/web/pages/onset.h"

namespace zooparity {

// The pages of the web application. Each family of them has a file. Thread-safe.
class Pages {
 public:
  // The first two must outlive it. `api_address` is where clients reach the API, for the command
  // that repeats a run.
  Pages(Api& api, Metrics& metrics, std::string api_address)
      : api_(api), metrics_(metrics), api_address_(std::move(api_address)) {}

  absl::StatusOr<Response> RunList(const Request& request);
  // The report, or else how the run stands.
  absl::StatusOr<Response> Run(const Request& request, const std::string& run_id);
  absl::StatusOr<Response> SuiteList(const Request& request);
  absl::StatusOr<Response> Suite(const Request& request, const std::string& suite_id);
  absl::StatusOr<Response> Zoo(const Request& request);
  // The tracked runs of that run's case.
  absl::StatusOr<Response> History(const Request& request, const std::string& run_id);
  absl::StatusOr<Response> Diff(const Request& request);
  absl::StatusOr<Response> Form(const Request& request);

 private:
  using Clock = std::chrono::steady_clock;

  // What a history needs of a report.
  struct Digest {
    RunFigures figures;
    Faults faults;
  };

  // Empty for a run that has no report.
  Digest DigestOfRun(const v1::Run& run);
  v1::ListBackendsResponse Backends();

  Api& api_;
  Metrics& metrics_;
  const std::string api_address_;

  // By run id. Each saves reading a report of megabytes.
  std::mutex digests_mutex_;
  std::map<std::string, Digest> digests_;
  // Finding them starts a process for each.
  std::mutex backends_mutex_;
  std::optional<std::pair<Clock::time_point, v1::ListBackendsResponse>> backends_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_PAGES_H_
