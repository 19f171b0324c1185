#ifndef ZOOPARITY_SERVER_COMPARISON_KEEPSAKES_H_
#define ZOOPARITY_SERVER_COMPARISON_KEEPSAKES_H_

#include <map>
#include <memory>
#include <vector>

#include "server/comparison/ledger.h"
#include "server/comparison/side.h"

namespace zooparity {

// Makes the folders of --record and --dump, and refuses a pattern that matches no tensor.
absl::Status PlanKeepsakes(const Job& job);

// Writes those files. They are of the first run; or, if that passes, of the first that fails.
class Keepsakes {
 public:
  using Sides = std::vector<std::unique_ptr<RunningSide>>;

  // All three must outlive it.
  Keepsakes(const Job& job, const Sides& sides, const Ledger& ledger)
      : job_(job), sides_(sides), ledger_(ledger) {}

  // Once the ledger has the step, and while the recordings hold it.
  absl::Status AddStep(const wire::JudgeRequest::Judge& step, const wire::Judgement& judgement,
                       const std::vector<v1::Finding>& deaths);
  // `inputs_digest` is the first run's.
  absl::Status EndRun(uint64_t seed, const std::string& inputs_digest);

 private:
  bool WantsRun() const {
    return ledger_.in_first_run() || (ledger_.run_failed() && !has_failure_);
  }
  absl::Status AddToTrace(int side, TraceStep step, const Recording* recording);

  const Job& job_;
  const Sides& sides_;
  const Ledger& ledger_;
  bool has_failure_ = false;
  // Of this run, by side.
  std::map<int, TraceWriter> writers_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_KEEPSAKES_H_
