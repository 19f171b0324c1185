#ifndef ZOOPARITY_JUDGE_FINDINGS_COVERAGE_H_
#define ZOOPARITY_JUDGE_FINDINGS_COVERAGE_H_

#include <vector>

#include "judge/bounds/assess.h"

namespace zooparity {

// `assessments` are by operation.
v1::Coverage CoverageOf(const Program& program,
                        const std::vector<std::vector<audit::Assessment>>& assessments);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_FINDINGS_COVERAGE_H_
