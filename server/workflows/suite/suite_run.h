#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "server/workflows/gate/case_result.h"
#include "server/workflows/runner.h"
#include "server/workflows/suite/suite.h"

namespace zooparity {

inline constexpr const char* kSuiteStopped = "the suite was stopped before this case ended";

// One run of a suite: each case in turn, held against the gate.
class SuiteRun {
 public:
  struct Options {
    // The same id again finds the runs of the earlier job. Empty: all cases run anew.
    std::string request_id;
    // Once a side could not start, the later cases that need it are not run. A server whose gauges
    // follow the suite must hear of every case, or it would go on showing the last pass.
    bool skips_missing_sides = false;
  };

  struct EndedCase {
    // Its place among the suite's cases.
    int index;
    const v1::Comparison& request;
    const v1::CaseResult& result;
    const RunResult& ran;
    // It was not submitted, since a side that it needs is missing or the server is lost.
    bool was_skipped = false;
    // It is the first to show that one of its sides cannot start.
    bool found_missing_side = false;
  };
  using OnCase = std::function<void(const EndedCase&)>;

  SuiteRun(Suite suite, Gate gate, Options options);

  // Call it once. `on_case` is called on this thread, when Snapshot already has that case.
  void Run(Runner& runner, const OnCase& on_case);

  // The report as it stands, in which a case that has not ended has no verdict. Any thread may call
  // it, before, during and after Run.
  v1::SuiteReport Snapshot() const;

 private:
  std::string RequestIdOf(int index) const;
  absl::Status ReasonToSkip(const v1::Comparison& request) const;
  void RunCase(Runner& runner, int index, const OnCase& on_case);
  // Returns whether the report is the first to show that side as missing.
  bool NoteMissingSide(const v1::Report& report);

  Suite suite_;
  const Gate gate_;
  const Options options_;
  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  const std::string own_id_ = NewRequestId();
  absl::Status server_lost_;
  std::map<std::string, absl::Status> missing_sides_;
  mutable std::mutex mutex_;
  // Guarded by `mutex_`.
  v1::SuiteReport report_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_RUN_H_
