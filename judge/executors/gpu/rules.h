#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_

#include <vector>

#include "judge/bounds/evidence.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/operand.h"

// The rules, as they run on a GPU.

namespace zooparity::gpu_audit {

// Plans the operation's screen or its rule. It gives a check for each output, causes first, or none
// if that method does not apply here. `narrow_sums` is by output.
std::vector<Check> PlanChecks(const Chain& chain, const audit::EvidenceOn<Operand>& evidence,
                              bool is_screen, std::vector<audit::NarrowSums> narrow_sums);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_
