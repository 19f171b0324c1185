#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_

#include "judge/bounds/expectation.h"
#include "judge/bounds/narrow_sums.h"

namespace zooparity::audit {

// What the kernel of an operation has declared for one of its outputs. It applies to nothing if the
// kernel holds its sums in fp32, or the rule allows for 16 bits itself.
NarrowSums NarrowSumsOf(const Manifest& manifest, int index, int output, const Rounding& rounding);

void AllowNarrowIntermediates(const Evidence& evidence, const NarrowSums& sums,
                              Expectation& expected);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_
