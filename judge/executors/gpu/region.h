#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_REGION_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_REGION_H_

#include <vector>

#include "judge/bounds/evidence.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/operand.h"

namespace zooparity::gpu_audit {

// A check for each output of a REGION; or none, if it scatters or walks over too many axes.
std::vector<Check> PlanRegion(const Chain& chain, const audit::EvidenceOn<Operand>& evidence);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_REGION_H_
