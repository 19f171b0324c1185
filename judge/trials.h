#ifndef ZOOPARITY_JUDGE_TRIALS_H_
#define ZOOPARITY_JUDGE_TRIALS_H_

#include <cstddef>
#include <span>
#include <vector>

#include "judge/executors/cpu/task_pool.h"
#include "zooparity/wire.pb.h"

// Judges the trials that a recorder ran beside its steps: the step with nothing recorded, and
// modules alone on two sides. No bound can be derived for those, so two results may differ by a
// small multiple of what a perturbation of the inputs does to either.

namespace zooparity {

// What the trials in one side's summary show of that side.
struct TrialOutcomes {
  // Their `other_side` counts as the summary does.
  std::vector<v1::Finding> findings;
  wire::Conclusion conclusion;
};

// The trials' buffers lie in `recording`, as CheckSummary has made sure.
TrialOutcomes JudgeTrials(const TraceSummary& summary, std::span<const std::byte> recording,
                          const TaskProgress& progress);

// Whether a layer is that module, or lies inside it.
bool LiesIn(const std::string& layer, const std::string& module);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_TRIALS_H_
