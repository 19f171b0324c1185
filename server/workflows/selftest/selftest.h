#ifndef ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_SELFTEST_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_SELFTEST_H_

#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "server/workflows/runner.h"
#include "zooparity/v1/selftest.pb.h"

namespace zooparity {

struct SelfTestHooks {
  // As the call DrawRandomStreams.
  std::function<absl::StatusOr<v1::DrawRandomStreamsResponse>(const v1::DrawRandomStreamsRequest&)>
      draw;
  // Called once, after the run with nothing planted has passed.
  std::function<void(const v1::Report&)> on_healthy;
  std::function<void(const v1::SelfTestSide&)> on_side;
};

struct SelfTestResult {
  // The run with nothing planted.
  RunResult healthy;
  // Unset unless that run passed.
  std::optional<v1::SelfTestReport> report;
};

// Plants each kind of fault on each side of `request`, which gives only the sides and the seed. One
// side is enough. An error means that a run with a fault could not be made or had no verdict.
absl::StatusOr<SelfTestResult> SelfTest(Runner& runner, v1::Comparison request,
                                        const SelfTestHooks& hooks);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_SELFTEST_H_
