#include "server/workflows/suite/suite_report.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <set>
#include <utility>

#include "server/engine/verdict/known_faults.h"
#include "server/reports/ci/junit.h"
#include "server/reports/ci/markdown.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/gate/baseline.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {
namespace {

// The known faults that did not occur, though each case that they apply to was audited to its end.
std::set<std::string> UnusedKnownFaults(const v1::Suite& suite, const v1::SuiteReport& report) {
  std::set<std::string> unused, in_doubt;
  for (int index = 0; index < report.cases_size(); ++index) {
    const v1::CaseResult& result = report.cases(index);
    const bool complete =
        result.has_report() && std::ranges::none_of(result.sides(), &v1::SideFigures::incomplete);
    const auto faults = FaultsOf(result);
    for (const v1::KnownFault& known : suite.cases(index).known_faults()) {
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

v1::SuiteReport ReportOfSuite(const v1::Suite& suite, std::span<const v1::EndedCase> ended,
                              const std::string& unended,
                              const google::protobuf::Timestamp& started,
                              const google::protobuf::Timestamp& now) {
  v1::SuiteReport report = BeginSuiteReport(suite.name());
  *report.mutable_labels() = suite.labels();
  for (const v1::EndedCase& each : ended) *report.add_cases() = each.result();
  for (int index = report.cases_size(); index < suite.cases_size(); ++index)
    *report.add_cases() = Gate().Judge(suite.cases(index), absl::AbortedError(unended));
  Conclude(report);
  if (!suite.partial()) {
    const std::set<std::string> unused = UnusedKnownFaults(suite, report);
    report.mutable_unused_known_faults()->Assign(unused.begin(), unused.end());
  }
  *report.mutable_timings()->mutable_started() = started;
  const int64_t took = google::protobuf::util::TimeUtil::DurationToMicroseconds(now - started);
  report.mutable_timings()->set_total_seconds(static_cast<double>(took) / 1e6);
  return report;
}

v1::SuiteReport UnbegunSuite(const std::string& name, const absl::Status& error) {
  v1::SuiteReport report = BeginSuiteReport(name);
  v1::Comparison whole;
  whole.set_case_name("the suite");
  *report.add_cases() = Gate().Judge(whole, error);
  Conclude(report);
  return report;
}

v1::SuiteResult ResultOfSuite(v1::SuiteReport report) {
  v1::SuiteResult result;
  result.set_junit(JUnitOf(report));
  result.set_markdown(MarkdownOf(report, /*against=*/nullptr));
  result.set_text(DescribeSuite(report));
  *result.mutable_report() = std::move(report);
  return result;
}

absl::Status GateStatusOf(const v1::SuiteRun& suite) {
  switch (suite.outcome()) {
    case v1::OUTCOME_PASS:
    case v1::OUTCOME_TOLERATED:
      return absl::OkStatus();
    case v1::OUTCOME_FAIL:
    case v1::OUTCOME_OVER_BUDGET:
      return absl::FailedPreconditionError(suite.reason());
    case v1::OUTCOME_REFUSED:
      return absl::InvalidArgumentError(suite.reason());
    default:
      return absl::AbortedError(suite.reason());
  }
}

}  // namespace zooparity
