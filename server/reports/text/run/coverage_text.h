#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_COVERAGE_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_COVERAGE_TEXT_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// What of each side went unchecked, and what was rerun. Empty for zooparity's own sides.
std::string DescribeCoverage(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_COVERAGE_TEXT_H_
