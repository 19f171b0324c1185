#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// Widens the fp32 bounds of a result, for a kernel that may round its partial sums to the 16-bit
// format `inner` so many times. `cost` is the operation's, as CostOf gives it.
void AllowNarrowIntermediates(const Evidence& evidence, DataType inner, int roundings, double cost,
                              Expectation& expected);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_NARROW_INTERMEDIATES_H_
