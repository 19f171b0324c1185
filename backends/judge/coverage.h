#ifndef ZOOPARITY_BACKENDS_JUDGE_COVERAGE_H_
#define ZOOPARITY_BACKENDS_JUDGE_COVERAGE_H_

#include <vector>

#include "backends/audit/assess.h"

namespace zooparity {

// `assessments` are by operation.
v1::Coverage CoverageOf(const Program& program,
                        const std::vector<std::vector<audit::Assessment>>& assessments);

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_JUDGE_COVERAGE_H_
