#ifndef ZOOPARITY_SERVER_ENGINE_EXPLAINER_H_
#define ZOOPARITY_SERVER_ENGINE_EXPLAINER_H_

#include <list>
#include <map>
#include <stop_token>
#include <vector>

#include "server/engine/sides/running_judge.h"
#include "server/engine/sides/worker_side.h"

namespace zooparity {

// Runs a job's witnesses beside its sides, and has the judge contrast them. A witness is not
// audited and has no part in the verdict: if it fails, the explanation has a gap.
class Explainer {
 public:
  // All the arguments must outlive it.
  Explainer(const Job& job, WorkerPool& pool, const std::stop_token& stop, const Announce& announce,
            v1::Report& report);

  // Appends the witnesses that could be prepared to `recordings`, which holds the sides.
  void Prepare(const Inputs& inputs, std::vector<const RunningSide*>& recordings);
  // After every side has run the step.
  absl::Status ExplainStep(int step, RunningJudge& judge);
  // Frees the witnesses' workers.
  void Finish();

 private:
  struct Witness {
    // As the job counts it.
    int index;
    WorkerSide side;
  };

  bool Survives(const Witness& witness, const absl::Status& status);

  const Job& job_;
  const Announce& announce_;
  v1::Report& report_;
  std::list<Witness> witnesses_;
  // From the job's index to the judge's, for those that are alive and finite.
  std::map<int, int> recordings_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_EXPLAINER_H_
