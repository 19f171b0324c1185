#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_EARLY_ROUNDING_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_EARLY_ROUNDING_H_

#include <optional>

#include "judge/bounds/assess.h"

// Stock libraries round some sums to 16 bits before they are complete. That takes a result beyond
// its fp32 bound, but only adds a little noise. This tells such a result from a wrong one.
namespace zooparity::audit {

// For a result that failed its audit, as `strict` says, against the whole expectation `expected`.
// If early rounding alone explains that, and the error is at most 4 units of the format, it gives
// the assessment that the result has as an observation.
std::optional<Assessment> AsRoundedEarly(const Evidence& evidence, const Expectation& expected,
                                         const Assessment& strict);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_EARLY_ROUNDING_H_
