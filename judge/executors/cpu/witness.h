#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_WITNESS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_WITNESS_H_

#include "core/recording/recording.h"
#include "judge/bounds/assess.h"

namespace zooparity::audit {

// Judges the first output of a WITNESSED operation against the value and the spread that its
// recorder measured. An error beyond the spread's limit is a fault. One within it passes only if it
// is also small; a large error that only a wide spread explains leaves the result unchecked.
Assessment AssessWitnessed(const Recording& recording, const Operation& operation);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_WITNESS_H_
