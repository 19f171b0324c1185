#ifndef ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_
#define ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_

#include <map>
#include <memory>
#include <vector>

#include "server/engine/sides/side.h"
#include "server/engine/verdict/ledger.h"

namespace zooparity {

// Writes the files of --record and --dump. They show the first run that fails, or the first run if
// none does.
class Artifacts {
 public:
  using Sides = std::vector<std::unique_ptr<RunningSide>>;

  // All three must outlive it.
  Artifacts(const Job& job, const Sides& sides, const Ledger& ledger)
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

#endif  // ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_
