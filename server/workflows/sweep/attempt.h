#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_ATTEMPT_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_ATTEMPT_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/workflows/runner.h"
#include "zooparity/program.pb.h"
#include "zooparity/v1/report.pb.h"
#include "zooparity/v1/sweep.pb.h"

namespace zooparity {

// One operation on one side, with one implementation, and what came of it.
struct Attempt {
  // `request` lacks only the operation. Without an implementation it runs the library's choice.
  static absl::StatusOr<Attempt> Make(Runner& runner, v1::Comparison request, Program excerpt);

  bool failed() const { return report.verdict() == v1::VERDICT_FAIL; }
  // The library turned the operation down, or the side did not start.
  bool was_declined() const { return !failed() && report.sides(0).step_seconds().empty(); }
  const v1::Finding& finding() const { return report.findings(0); }
  // Empty if the library's choice never came to be known.
  std::string Implementation() const;
  v1::Trial ToTrial() const;

  Program excerpt;
  v1::Report report;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_ATTEMPT_H_
