#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_

#include <functional>
#include <string>

#include "server/workflows/runner.h"

namespace zooparity {

struct SuiteRunOptions {
  // Begins the request id of each case, by which a second attempt finds the runs of the first.
  std::string id;
  // The cases before it have ended.
  int first = 0;
  // Once a side could not start, the later cases that need it are not run. A server whose gauges
  // follow the suite must hear of every case, or it would go on showing the last pass.
  bool skips_missing_sides = false;
  // Whether that case may be submitted now. With `wait`, it returns only once it may.
  std::function<bool(int index, bool wait)> has_turn = [](int, bool) { return true; };
};

// Runs the cases of `plan.suite` in turn, and holds each against `plan.baseline_report`. If the
// runner becomes unavailable, it returns that error and leaves the rest for another attempt.
absl::Status RunCases(const v1::RunSuiteRequest& plan, const SuiteRunOptions& options,
                      Runner& runner, const std::function<void(v1::EndedCase)>& on_case);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_
