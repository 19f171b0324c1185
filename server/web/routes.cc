#include "server/web/routes.h"

#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "server/reports/html/html_report.h"

namespace zooparity {

absl::StatusOr<Page> Routes::operator()(const std::string& path) const {
  if (path == WebServer::kHealthPath) {
    if (!runs.is_open()) return absl::UnavailableError(kServerStopping);
    if (fleet != nullptr) RETURN_IF_ERROR(fleet->health());
    return Page{"text/plain", "ok\n"};
  }
  if (path == WebServer::kMetricsPath)
    return Page{"text/plain; version=0.0.4; charset=utf-8",
                metrics.Scrape(runs.load(),
                               fleet == nullptr ? v1::ListHostsResponse() : fleet->ListHosts())};

  if (path == "/") {
    return Page{"text/plain; charset=utf-8",
                "This browser may now open zooparity's pages, and follow Grafana's links to them.\n"
                "A run's report is at /runs/ID, and `zooparity runs list` shows the IDs.\n"};
  }

  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  const bool is_of_run = parts.size() >= 3 && parts[1] == "runs";
  if (is_of_run && parts.size() == 3) {
    ASSIGN_OR_RETURN(v1::Report report, runs.GetReport(parts[2]));
    ASSIGN_OR_RETURN(const v1::Run run, runs.Get(parts[2]));
    const HtmlOptions options = {
        .server = api_address, .served = true, .reproducers_dropped = run.reproducers_dropped()};
    ASSIGN_OR_RETURN(std::string html, HtmlReport(std::move(report), options));
    return Page{"text/html; charset=utf-8", std::move(html)};
  }
  if (is_of_run && parts.size() == 4 && parts[3] == "report.json") {
    ASSIGN_OR_RETURN(const v1::Report report, runs.GetReport(parts[2]));
    ASSIGN_OR_RETURN(std::string json, ToJson(report));
    return Page{"application/json", std::move(json)};
  }
  if (is_of_run && parts.size() == 5 && parts[3] == "reproducers") {
    ASSIGN_OR_RETURN(std::string file, runs.GetReproducer(parts[2], parts[4]));
    return Page{"application/octet-stream", std::move(file)};
  }
  return absl::NotFoundError(
      "the pages are /healthz, /metrics, /runs/ID, /runs/ID/report.json and "
      "/runs/ID/reproducers/NAME");
}

}  // namespace zooparity
