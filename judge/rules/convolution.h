#ifndef ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
#define ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_

#include <vector>

#include "judge/rules/sums.h"

// What the rules of a convolution's passes share with their screens.

namespace zooparity::audit {

// For each channel of a pass's result: the number of an element's terms, and how they repeat.
std::vector<SumShape> SumsOfForward(const Evidence& evidence);
std::vector<SumShape> SumsOfBackwardData(const Evidence& evidence);

// The same for one filter's gradient.
SumShape SumOfFilterGradient(const Survey& dy, int64_t channel, double terms, double relative_drift,
                             const Rounding& rounding);

// Expectation::copies for a filter's gradient, from the sum of the squares of each channel of dy.
double CopiesOfAChannel(Values energies);

Expectation BiasGradient(const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
