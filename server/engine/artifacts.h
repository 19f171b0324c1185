#ifndef ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_
#define ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_

#include <map>
#include <memory>
#include <vector>

#include "core/base/staged_file.h"
#include "server/engine/sides/side.h"
#include "server/engine/verdict/ledger.h"

namespace zooparity {

// Writes the files of --record and --dump. They show the first run that fails, or the first run if
// none does.
class Artifacts {
 public:
  // All three must outlive it.
  Artifacts(const Job& job, const Sides& sides, const Ledger& ledger)
      : job_(job), sides_(sides), ledger_(ledger) {}

  // Call it once the ledger has the step, and while the recordings hold it.
  absl::Status AddStep(const wire::Judgement& judgement, const std::vector<v1::Finding>& deaths);
  // `inputs_digest` is the first run's.
  absl::Status EndRun(uint64_t seed, const std::string& inputs_digest);

 private:
  // It appears whole, or not at all.
  struct StagedTrace {
    std::unique_ptr<StagedFile> file;
    TraceWriter writer;
  };

  bool WantsRun() const {
    return ledger_.in_first_run() || (ledger_.run_failed() && !has_failure_);
  }
  // `recording` is null if the side died.
  absl::Status AddToTrace(int side, TraceStep step, const Recording* recording);

  const Job& job_;
  const Sides& sides_;
  const Ledger& ledger_;
  bool has_failure_ = false;
  // Of this run, by side.
  std::map<int, StagedTrace> traces_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_ARTIFACTS_H_
