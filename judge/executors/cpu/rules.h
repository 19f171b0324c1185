#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_RULES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_RULES_H_

#include <optional>
#include <vector>

#include "judge/bounds/assess.h"
#include "judge/bounds/narrow_sums.h"
#include "judge/executors/cpu/executor.h"

// The rules, as they run on the CPU.

namespace zooparity::audit {

// The entry of the operation's opcode. It throws if there is none.
const Rule<CpuExecutor>& RuleOf(const Operation& operation);

// What the operation's rule expects. `shared_sums` may be null.
Expectations ExpectationsOf(const Evidence& evidence, SharedSums* shared_sums = nullptr);

// The assessments of an operation that has a screen, and passes it. Otherwise its rule decides.
// `narrow_sums` are those of its first output.
std::optional<std::vector<Assessment>> Screen(const Evidence& evidence,
                                              const NarrowSums& narrow_sums = {});

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_RULES_H_
