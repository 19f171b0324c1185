#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_ALIKE_TERMS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_ALIKE_TERMS_H_

#include <optional>

#include "judge/bounds/assess.h"

// One large term can make a running sum so coarse that the small terms all round the same way,
// although their factors differ. A rule sees only the factors, so before a sum of products is
// called wrong, this looks at the terms themselves.
namespace zooparity::audit {

// For a result that is beyond the whole expectation `expected`. If such terms explain that, it
// gives the assessment that the result has once its bounds allow for them.
std::optional<Assessment> AllowingForAlikeTerms(const Evidence& evidence,
                                                const Expectation& expected);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_ALIKE_TERMS_H_
