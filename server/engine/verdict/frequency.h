#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_FREQUENCY_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_FREQUENCY_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// With Clopper and Pearson's interval, which is exact and so holds for rare failures too.
v1::Frequency FrequencyOf(int failures, int runs);

// "1.5%".
std::string Percent(double share);

// "4 of 200 runs (2%; 0.55% to 5% with 95% confidence)".
std::string Describe(const v1::Frequency& frequency);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_FREQUENCY_H_
