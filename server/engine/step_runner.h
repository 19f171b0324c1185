#ifndef ZOOPARITY_SERVER_ENGINE_STEP_RUNNER_H_
#define ZOOPARITY_SERVER_ENGINE_STEP_RUNNER_H_

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "server/engine/reproducers.h"
#include "server/engine/sides/running_judge.h"
#include "server/engine/sides/side.h"
#include "server/engine/stopwatch.h"

namespace zooparity {

// Takes the sides through one step, window by window, and has the judge look at each round of
// windows. The sides that get through are judged even if another does not.
class StepRunner {
 public:
  struct Failure {
    absl::Status error;
    // Set if the side crashed or hung.
    std::optional<v1::Finding> death;
  };
  struct Outcome {
    // Of all the step's windows. It is incomplete if the judge failed, as `judging` then says.
    wire::Judgement judgement;
    absl::Status judging;
    // One for each side that did not get through.
    std::vector<Failure> failures;
  };

  // All the arguments must outlive it.
  StepRunner(const Job& job, const Sides& sides, RunningJudge& judge, Reproducers& reproducers,
             const Announce& announce, Stopwatch& stopwatch)
      : job_(job),
        sides_(sides),
        judge_(judge),
        reproducers_(reproducers),
        announce_(announce),
        stopwatch_(stopwatch) {}

  // `asked` lacks only its windows. `while_judging` is called before the last round is judged. The
  // only error is the refusal of a side's damaged data, whatever the other sides hold.
  absl::StatusOr<Outcome> Run(const wire::JudgeRequest::Judge& asked,
                              const std::function<void()>& while_judging);

 private:
  // Has each of `running` make its next window, and returns how that went, by side.
  std::map<int, absl::Status> RunSides(const std::vector<int>& running,
                                       wire::JudgeRequest::Judge preview);
  absl::Status RunSide(int index, int step);
  absl::Status JudgeRound(const wire::JudgeRequest& request, Outcome& outcome);

  const Job& job_;
  const Sides& sides_;
  RunningJudge& judge_;
  Reproducers& reproducers_;
  const Announce& announce_;
  Stopwatch& stopwatch_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_STEP_RUNNER_H_
