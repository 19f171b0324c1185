#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_SWEEP_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_SWEEP_TEXT_H_

#include <string>

#include "zooparity/v1/sweep.pb.h"

namespace zooparity {

std::string DescribeBug(const v1::Bug& bug);

// The verdict and the bugs. For a model, also each implementation, and in full each trial. For
// drawn layers, in full each implementation.
std::string Summarize(const v1::SweepReport& report, bool in_full);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_SWEEP_TEXT_H_
