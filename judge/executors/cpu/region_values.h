#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_

#include <vector>

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// In row-major order.
using BoundedArray = std::vector<BoundedValue>;

// Carries values and bounds through the nodes of a REGION, and returns those of each result. The
// bounds are worst cases. With `tips`, they also admit each choice that rounding could tip.
std::vector<BoundedArray> RegionValues(const Evidence& evidence, bool tips);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_
