#ifndef ZOOPARITY_JUDGE_RULES_SOFTMAX_H_
#define ZOOPARITY_JUDGE_RULES_SOFTMAX_H_

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// A vectorised exp is a polynomial, good to a few units of its result. It also inherits the
// rounding of its argument, which is a unit for each 1 of that argument's size.
inline constexpr double kExpUnits = 8;

// Of the first input, along its channels.
Expectation LogSoftmaxOf(const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_SOFTMAX_H_
