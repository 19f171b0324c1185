#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_OBSERVATION_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_OBSERVATION_TEXT_H_

#include <string>
#include <vector>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// One printable line for each kernel that has observations, with the worst of them.
std::vector<std::string> ObservationLines(const v1::Report& report);

// Those lines as a part of a summary, after a blank line. Empty if there are none.
std::string DescribeObservations(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_OBSERVATION_TEXT_H_
