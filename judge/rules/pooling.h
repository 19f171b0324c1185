#ifndef ZOOPARITY_JUDGE_RULES_POOLING_H_
#define ZOOPARITY_JUDGE_RULES_POOLING_H_

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// The rule for max pooling's gradient. A pixel's partial sums may each be rounded by `sum_unit`
// more than fp32 would round them.
Expectation MaxPoolGradient(const Evidence& evidence, double sum_unit);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_POOLING_H_
