#include "server/metrics/fleet_gauges.h"

#include "absl/strings/str_cat.h"

namespace zooparity {
namespace {

constexpr Metric kConnected = {"zooparity_fleet_connected", "Whether the server reaches NATS."};
constexpr Metric kInfo = {"zooparity_host_info", "A host's kind, GPU and release."};
constexpr Metric kUp = {"zooparity_host_up", "Whether its agent has been heard from lately."};
constexpr Metric kSlots = {"zooparity_host_slots", "Runs that it can have at a time."};
constexpr Metric kBusy = {"zooparity_host_busy_slots", "Runs that it has."};
constexpr Metric kDrained = {"zooparity_host_drained", "Whether it takes only runs that name it."};
constexpr Metric kSuspect = {"zooparity_host_suspect",
                             "Whether it has failed where its like passed."};
constexpr Metric kRuns = {"zooparity_host_runs_total",
                          "Runs and parts of runs that it has ended, by verdict."};

}  // namespace

void AddFleet(const v1::ListHostsResponse& fleet, const std::string& public_url, Exposition& page) {
  if (!fleet.has_fleet()) return;
  page.Add(kConnected, {}, fleet.connected());
  for (const v1::Host& host : fleet.hosts()) {
    const Labels::value_type name = {"host", host.name()};
    page.Add(kInfo,
             {name,
              {"kind", host.kind()},
              {"gpu", host.gpus().empty() ? "" : host.gpus(0)},
              {"version", host.zooparity_version()}},
             1);
    page.Add(kUp, {name}, host.up());
    page.Add(kSlots, {name}, host.slots());
    page.Add(kBusy, {name}, host.busy_slots());
    page.Add(kDrained, {name}, host.drained());
    const bool is_suspect = !host.suspect_in().empty();
    page.Add(
        kSuspect,
        {name,
         {"report_url", is_suspect ? absl::StrCat(public_url, "/runs/", host.suspect_in()) : ""}},
        is_suspect);
    for (const char* verdict : {"pass", "fail", "inconclusive"})
      page.Add(kRuns, {name, {"verdict", verdict}},
               host.runs().contains(verdict) ? static_cast<double>(host.runs().at(verdict)) : 0);
  }
}

}  // namespace zooparity
