#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_H_

#include <vector>

#include "core/recording/recording.h"
#include "judge/bounds/assess.h"

namespace zooparity::audit {

// Judges each output of a REGION. `evidence` is of an operation of `recording`.
std::vector<Assessment> AssessRegion(const Recording& recording, const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_H_
