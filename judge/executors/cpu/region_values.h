#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_

#include <vector>

#include "judge/bounds/expectation.h"
#include "judge/rules/region_nodes.h"

namespace zooparity::audit {

// As region::Evaluate, on the calling thread.
std::vector<region::BoundedArray> RegionValues(const Evidence& evidence, bool tips);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_REGION_VALUES_H_
