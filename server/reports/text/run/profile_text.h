#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_PROFILE_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_PROFILE_TEXT_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

std::string Milliseconds(double seconds);

// Where the run's time went. Empty unless its request asked.
std::string DescribeProfile(const v1::Report& report);

// The layers whose kernels have slowed down most; empty if none has by much.
std::string DescribeSlowdowns(const v1::Side& before, const v1::Side& after);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_PROFILE_TEXT_H_
