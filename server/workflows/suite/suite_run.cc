#include "server/workflows/suite/suite_run.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/reports/text/run/summary.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {
namespace {

class CaseRunner {
 public:
  CaseRunner(const v1::RunSuiteRequest& plan, const SuiteRunOptions& options, Runner& runner)
      : plan_(plan),
        options_(options),
        runner_(runner),
        gate_{.fail_on_new = plan.fail_on_new(), .server = plan.server()} {
    if (plan.has_baseline_report()) gate_.baseline = plan.baseline_report();
  }

  void Begin(int index) {
    const v1::Comparison request = RequestOf(index);
    // A deadline would run while the case waits behind its own suite.
    if (!request.has_deadline() && !plan_.refusals().contains(index))
      runner_.Begin(request, RequestIdOf(index));
  }

  absl::StatusOr<v1::EndedCase> Run(int index) {
    const v1::Comparison request = RequestOf(index);
    v1::EndedCase ended;
    ended.set_index(index);
    v1::CaseResult& result = *ended.mutable_result();
    if (const auto refusal = plan_.refusals().find(index); refusal != plan_.refusals().end()) {
      runner_.Refuse(request, refusal->second);
      result = gate_.Judge(request, absl::InvalidArgumentError(refusal->second));
    } else if (const absl::Status skip = ReasonToSkip(request); !skip.ok()) {
      ended.set_skipped(true);
      result = gate_.Judge(request, skip);
    } else {
      const auto [run, report] = runner_.Run(request, RequestIdOf(index));
      if (absl::IsUnavailable(report.status())) return report.status();
      result = gate_.Judge(request, report);
      if (run.ok()) result.set_run_id(run->run_id());
      if (report.ok() && options_.skips_missing_sides) NoteMissingSide(*report);
    }
    return ended;
  }

 private:
  v1::Comparison RequestOf(int index) const {
    v1::Comparison request = plan_.suite().cases(index);
    gate_.AddBaseline(request);
    return request;
  }

  // By the case's name, so that a job which chooses other cases finds those that it shares.
  std::string RequestIdOf(int index) const {
    const v1::Comparison& request = plan_.suite().cases(index);
    const std::string id = absl::StrCat(options_.id, "/", request.case_name(), "/", request.seed());
    return id.size() <= kLongestRequestId ? id : absl::StrCat(options_.id, "/", index);
  }

  absl::Status ReasonToSkip(const v1::Comparison& request) const {
    for (const std::string& side : request.backends()) {
      if (missing_sides_.contains(side)) return missing_sides_.at(side);
    }
    return absl::OkStatus();
  }

  void NoteMissingSide(const v1::Report& report) {
    if (const v1::Side* const missing = MissingSide(report))
      missing_sides_.emplace(missing->backend(), absl::UnavailableError(report.reason()));
  }

  const v1::RunSuiteRequest& plan_;
  const SuiteRunOptions& options_;
  Runner& runner_;
  Gate gate_;
  std::map<std::string, absl::Status> missing_sides_;
};

}  // namespace

absl::Status RunCases(const v1::RunSuiteRequest& plan, const SuiteRunOptions& options,
                      Runner& runner, const std::function<void(v1::EndedCase)>& on_case) {
  CaseRunner cases(plan, options, runner);
  const int count = plan.suite().cases_size();
  for (int index = options.first, begun = 0; index < count; ++index) {
    const int horizon = std::min(index + runner.Lookahead(), count);
    options.has_turn(index, /*wait=*/true);
    begun = std::max(begun, index);
    while (begun < horizon && options.has_turn(begun, /*wait=*/false)) cases.Begin(begun++);
    ASSIGN_OR_RETURN(v1::EndedCase ended, cases.Run(index));
    on_case(std::move(ended));
  }
  return absl::OkStatus();
}

}  // namespace zooparity
