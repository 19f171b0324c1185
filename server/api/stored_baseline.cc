#include "server/api/stored_baseline.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {

absl::StatusOr<v1::SuiteReport> StoredBaseline(RunStore& store, const v1::Suite& suite,
                                               const std::string& branch) {
  const auto label = [&labels = suite.cases(0).labels()](const char* name) {
    return labels.contains(name) ? labels.at(name) : "";
  };
  const bool is_on_branch = label("branch") == branch && label("pull_request").empty();
  ASSIGN_OR_RETURN(
      std::vector<v1::Run> latest,
      store.tables().ListLatestOfSuite(suite.name(), branch, is_on_branch ? label("commit") : ""));
  std::map<std::string, std::vector<v1::Run>> by_case;
  for (v1::Run& run : latest) by_case[run.comparison().case_name()].push_back(std::move(run));

  v1::SuiteReport baseline = BeginSuiteReport(suite.name());
  std::set<std::string> taken;
  for (const v1::Comparison& each : suite.cases()) {
    const std::vector<v1::Run>& runs = by_case[each.case_name()];
    const v1::Comparison asked = WithDefaults(each);
    // Of equally good ones this is the first, which is the newest.
    const auto best = std::ranges::max_element(runs, {}, [&](const v1::Run& run) {
      return std::pair(run.comparison().seed() == asked.seed(),
                       std::ranges::equal(run.comparison().backends(), asked.backends()));
    });
    if (best == runs.end() || !taken.insert(best->run_id()).second) continue;
    const absl::StatusOr<v1::Report> report = store.LoadReport(best->run_id());
    if (report.ok()) *baseline.add_cases() = Gate().Judge(each, report);
  }
  return baseline;
}

}  // namespace zooparity
