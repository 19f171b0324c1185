#include "server/workflows/suite/suite_run.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/engine/verdict/known_faults.h"
#include "server/reports/text/run/summary.h"
#include "server/workflows/gate/baseline.h"

namespace zooparity {
namespace {

// The known faults that did not occur, though each case that they apply to was audited to its end.
std::set<std::string> UnusedKnownFaults(const Suite& suite, const v1::SuiteReport& report) {
  std::set<std::string> unused, in_doubt;
  for (int index = 0; index < report.cases_size(); ++index) {
    const v1::CaseResult& result = report.cases(index);
    const bool complete =
        result.has_report() && std::ranges::none_of(result.sides(), &v1::SideFigures::incomplete);
    const auto faults = FaultsOf(result);
    for (const v1::KnownFault& known : suite.cases[index].known_faults()) {
      // It may have come back as another kind, which is no sign that it is fixed.
      v1::KnownFault place = known;
      place.clear_kind();
      const bool is_absent = std::ranges::none_of(faults, std::bind_front(Names, place));
      (complete && is_absent ? unused : in_doubt).insert(known.name());
    }
  }
  std::erase_if(unused, [&](const std::string& name) { return in_doubt.contains(name); });
  return unused;
}

}  // namespace

SuiteRun::SuiteRun(Suite suite, Gate gate, Options options)
    : suite_(std::move(suite)),
      gate_(std::move(gate)),
      options_(std::move(options)),
      report_(BeginSuiteReport(suite_.name)) {
  *report_.mutable_labels() = suite_.labels;
  for (v1::Comparison& request : suite_.cases) {
    gate_.AddBaseline(request);
    *report_.add_cases() = gate_.Judge(request, absl::AbortedError(kSuiteStopped));
  }
}

void SuiteRun::Run(Runner& runner, const OnCase& on_case) {
  const int count = static_cast<int>(suite_.cases.size()), ahead = runner.Lookahead();
  for (int index = 0, begun = 0; index < count; ++index) {
    begun = std::max(begun, index);
    for (; server_lost_.ok() && begun < std::min(index + ahead, count); ++begun) {
      // A deadline would run while the case waits behind its own suite.
      if (!suite_.cases[begun].has_deadline())
        runner.Begin(suite_.cases[begun], RequestIdOf(begun));
    }
    RunCase(runner, index, on_case);
  }
}

v1::SuiteReport SuiteRun::Snapshot() const {
  std::unique_lock lock(mutex_);
  v1::SuiteReport report = report_;
  lock.unlock();
  Conclude(report);
  if (!suite_.is_partial) {
    const std::set<std::string> unused = UnusedKnownFaults(suite_, report);
    report.mutable_unused_known_faults()->Assign(unused.begin(), unused.end());
  }
  report.mutable_timings()->set_total_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - began_).count());
  return report;
}

std::string SuiteRun::RequestIdOf(int index) const {
  const v1::Comparison& request = suite_.cases[index];
  if (options_.request_id.empty()) return absl::StrCat(own_id_, "/", index);
  return absl::StrCat(options_.request_id, "/", request.case_name(), "/", request.seed());
}

absl::Status SuiteRun::ReasonToSkip(const v1::Comparison& request) const {
  for (const std::string& side : request.backends()) {
    if (options_.skips_missing_sides && missing_sides_.contains(side))
      return missing_sides_.at(side);
  }
  return server_lost_;
}

void SuiteRun::RunCase(Runner& runner, int index, const OnCase& on_case) {
  const v1::Comparison& request = suite_.cases[index];
  const absl::Status skip = ReasonToSkip(request);
  const RunResult ran = skip.ok() ? runner.Run(request, RequestIdOf(index)) : RunResult{skip, skip};
  const absl::Status& error = ran.report.status();
  if (skip.ok() && (absl::IsUnavailable(error) || absl::IsUnauthenticated(error)))
    server_lost_ = error;

  const v1::CaseResult result = gate_.Judge(request, ran.report);
  {
    const std::lock_guard lock(mutex_);
    *report_.mutable_cases(index) = result;
  }
  on_case({.index = index,
           .request = request,
           .result = result,
           .ran = ran,
           .was_skipped = !skip.ok(),
           .found_missing_side = ran.report.ok() && NoteMissingSide(*ran.report)});
}

bool SuiteRun::NoteMissingSide(const v1::Report& report) {
  const v1::Side* const missing = MissingSide(report);
  // In a fleet, the next host may have it.
  return missing != nullptr && report.hosts().empty() &&
         missing_sides_.emplace(missing->backend(), absl::UnavailableError(report.reason())).second;
}

}  // namespace zooparity
