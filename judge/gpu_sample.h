#ifndef ZOOPARITY_JUDGE_GPU_SAMPLE_H_
#define ZOOPARITY_JUDGE_GPU_SAMPLE_H_

#include <set>

#include "judge/executors/gpu/operation_checks.h"

namespace zooparity {

// Some of the operations that a GPU has passed, for the host to audit again, so that a bad GPU does
// not vouch for itself. They are few and small enough to cost little. Which they are follows from
// the results' digests: it varies with the data, and one recording always gives one report.
std::set<int> SampleOf(const Program& program, const gpu_audit::Passes& passes);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_GPU_SAMPLE_H_
