#include "server/metrics/metrics.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/metrics/fleet_gauges.h"

namespace zooparity {
namespace {

constexpr Metric kRuns = {
    "zooparity_runs_total",
    "Runs that have ended, by verdict; or as over budget, refused or cancelled."};
constexpr Metric kTrackedRuns = {
    "zooparity_tracked_runs_total",
    "The same for tracked runs. One whose findings are all known faults counts as accepted."};
constexpr Metric kFindings = {"zooparity_findings_total", "Findings, by kind."};
constexpr Metric kRunSeconds = {"zooparity_run_seconds_total", "Time that finished runs took."};
constexpr Metric kWaiting = {"zooparity_queue_waiting_runs", "Runs that wait for their turn."};
constexpr Metric kQueueLimit = {"zooparity_queue_limit_runs", "Runs that may wait."};
constexpr Metric kOldestWait = {"zooparity_queue_oldest_wait_seconds",
                                "How long the next run has waited."};
constexpr Metric kRunning = {"zooparity_queue_running_seconds",
                             "How long the running run has run."};
constexpr Metric kStalled = {"zooparity_queue_stalled_seconds",
                             "Time since the running run last made progress."};
constexpr Metric kFreeBytes = {"zooparity_state_free_bytes",
                               "Free space on the disk of the state folder."};
constexpr Metric kDiskLow = {"zooparity_state_disk_low",
                             "1 if that disk is nearly full, and reproducers may soon be dropped."};
constexpr Metric kDroppedReproducers = {"zooparity_state_dropped_reproducers_total",
                                        "Runs whose reproducers were dropped to free space."};
constexpr Metric kUnsaved = {"zooparity_state_unsaved_runs",
                             "Runs whose reports found no room on the disk."};
constexpr Metric kSeries = {"zooparity_series", "Series that show runs."};
constexpr Metric kDropped = {"zooparity_series_dropped",
                             "Per-layer series that are beyond the limit."};
constexpr Metric kBuild = {"zooparity_build_info", "The server's release."};
constexpr Metric kWeb = {"zooparity_web_info", "Where browsers reach the server's pages."};
constexpr Metric kResident = {"process_resident_memory_bytes",
                              "The server's memory, without that of its workers."};
constexpr Metric kDescriptors = {"process_open_fds", "The server's open file descriptors."};

// Restoring reads a report for each, and so delays the start.
constexpr int kMostRestoredCases = 10'000, kMostRestoredAdHoc = 100;

// Each is there from 0 on, or `increase` would miss its first event.
void AddTotals(Totals totals, Exposition& page) {
  const auto total = [&](const char* prefix, const std::string& name) {
    return static_cast<double>(totals[prefix + name]);
  };
  for (const char* verdict :
       {"pass", "over_budget", "fail", "inconclusive", "refused", "cancelled"}) {
    page.Add(kRuns, {{"verdict", verdict}}, total(kRunsTotal, verdict));
    page.Add(kTrackedRuns, {{"verdict", verdict}}, total(kTrackedRunsTotal, verdict));
  }
  page.Add(kTrackedRuns, {{"verdict", "accepted"}}, total(kTrackedRunsTotal, "accepted"));
  for (int number = v1::FINDING_KIND_WRONG; number <= v1::FindingKind_MAX; ++number) {
    const std::string kind = Name(static_cast<v1::FindingKind>(number));
    page.Add(kFindings, {{"kind", kind}}, total(kFindingsTotal, kind));
  }
  page.Add(kDroppedReproducers, {}, total(kDroppedReproducersTotal, ""));
  page.Add(kRunSeconds, {}, total(kMillisecondsTotal, "") / 1000);
}

void AddLoad(const RunQueue::Load& load, Exposition& page) {
  page.Add(kWaiting, {}, static_cast<double>(load.waiting));
  page.Add(kQueueLimit, {}, static_cast<double>(load.limit));
  page.Add(kOldestWait, {}, load.oldest_wait.count());
  page.Add(kRunning, {}, load.running.count());
  page.Add(kStalled, {}, load.stalled.count());
}

void AddProcess(Exposition& page) {
  page.Add(kBuild, {{"version", ProjectVersion()}}, 1);
  if (double size = 0, resident = 0; std::ifstream("/proc/self/statm") >> size >> resident)
    page.Add(kResident, {}, resident * getpagesize());
  std::error_code error;
  const std::filesystem::directory_iterator descriptors("/proc/self/fd", error);
  if (!error) page.Add(kDescriptors, {}, static_cast<double>(std::distance(descriptors, {})));
}

}  // namespace

absl::Status Metrics::Restore() {
  for (const bool tracked : {true, false}) {
    ASSIGN_OR_RETURN(
        const std::vector<v1::Run> runs,
        store_.tables().ListLatest(tracked, tracked ? kMostRestoredCases : kMostRestoredAdHoc));
    for (const v1::Run& run : runs) {
      const absl::StatusOr<v1::Report> report = store_.LoadReport(run.run_id());
      Record(run, report.ok() ? &*report : nullptr);
    }
  }
  return absl::OkStatus();
}

void Metrics::Record(const v1::Run& run, const v1::Report* report) {
  std::vector<SideGauges> sides = GaugesOf(run, report, public_url_);
  const LatestRuns::Time ended(std::chrono::seconds(run.ended().seconds()));
  const std::lock_guard lock(mutex_);
  if (run.tracked() && report != nullptr) tracked_.ForgetRefusals(CaseLabels(run));
  // No later run would replace the series of a model that the case no longer has.
  if (run.tracked() && report != nullptr && run.gate() != v1::GATE_NO_VERDICT &&
      !report->comparison().case_name().empty())
    tracked_.ForgetOtherModels(CaseLabels(run), ModelName(report->comparison().model()));
  if (run.tracked() && report == nullptr) {
    // A request that names traces, or that has a mistyped model or side, still speaks for its case.
    const std::vector<Labels> known = tracked_.SidesOf(CaseLabels(run));
    const auto is_new = [&](const SideGauges& side) {
      return tracked_.SidesOf(side.labels).empty();
    };
    const bool may_be_mistyped =
        run.state() == v1::RUN_STATE_REFUSED && std::ranges::any_of(sides, is_new);
    if (sides.empty() || may_be_mistyped) {
      for (const Labels& labels : known)
        sides.push_back(GaugesWithoutReport(run, labels, public_url_));
    }
  }
  for (SideGauges& side : sides) (run.tracked() ? tracked_ : ad_hoc_).Add(std::move(side), ended);
}

std::string Metrics::Scrape(const RunQueue::Load& load, const v1::ListHostsResponse& fleet) {
  Exposition page;
  AddTotals(store_.totals(), page);
  AddLoad(load, page);
  AddProcess(page);
  page.Add(kWeb, {{"url", public_url_}}, 1);
  AddFleet(fleet, public_url_, page);
  page.Add(kUnsaved, {}, static_cast<double>(store_.unsaved_runs()));
  if (const auto space = store_.folder() == nullptr ? std::nullopt : store_.folder()->space()) {
    page.Add(kFreeBytes, {}, static_cast<double>(space->free));
    page.Add(kDiskLow, {}, store_.IsDiskLow() ? 1 : 0);
  }

  std::vector<const Exposition*> parts = {&page};
  const std::lock_guard lock(mutex_);
  for (const auto& [runs, tracked] : {std::pair(&tracked_, "true"), {&ad_hoc_, "false"}}) {
    runs->Expire(std::chrono::system_clock::now());
    runs->AppendTo(parts);
    page.Add(kSeries, {{"tracked", tracked}}, static_cast<double>(runs->series()));
    page.Add(kDropped, {{"tracked", tracked}}, static_cast<double>(runs->dropped_series()));
  }
  return Exposition::Join(parts);
}

std::vector<Standing> Metrics::Standings(bool tracked) {
  std::vector<Standing> standings;
  const std::lock_guard lock(mutex_);
  LatestRuns& runs = tracked ? tracked_ : ad_hoc_;
  runs.Expire(std::chrono::system_clock::now());
  runs.AppendTo(standings);
  return standings;
}

}  // namespace zooparity
