#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_EXPLANATION_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_EXPLANATION_TEXT_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// The first and the last step of a report's explanation, after a blank line. Empty if it has none.
std::string DescribeExplanation(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_EXPLANATION_TEXT_H_
