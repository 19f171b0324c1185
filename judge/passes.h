#ifndef ZOOPARITY_JUDGE_PASSES_H_
#define ZOOPARITY_JUDGE_PASSES_H_

#include <vector>

#include "judge/bounds/assess.h"
#include "zooparity/trace.pb.h"

// The assessments of an operation that has passed, as they travel with a recorder.

namespace zooparity {

// Whether all are within their bounds, with nothing to observe.
bool ArePlainPasses(const std::vector<audit::Assessment>& assessments);

Pass PassOf(int operation, const std::vector<audit::Assessment>& assessments);
std::vector<audit::Assessment> AssessmentsOf(const Pass& pass);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_PASSES_H_
