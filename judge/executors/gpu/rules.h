#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_

#include <vector>

#include "judge/bounds/evidence.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/operand.h"

// The rules, as they run on a GPU.

namespace zooparity::gpu_audit {

// Plans the operation's screen if one applies and `in_full` is not set, and otherwise its rule. It
// gives a check for each output, causes first, or none if the operation is left to the host.
std::vector<Check> PlanChecks(const Chain& chain, const audit::EvidenceOn<Operand>& evidence,
                              bool in_full);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_RULES_H_
