#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_OWN_SUMS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_OWN_SUMS_H_

#include <vector>

#include "judge/bounds/assess.h"

namespace zooparity::audit {

// Batch norm's dx is audited from the side's own dgamma and dbeta, and shows an error in them long
// before their own bounds do. If dx is wrong by them, and right by their exact values, this
// moves the fault to the sum that is wrong.
void BlameOwnSums(const Program& program, const Evidence& evidence,
                  std::vector<Assessment>& assessments);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_OWN_SUMS_H_
