#ifndef ZOOPARITY_SERVER_REPORTS_CI_JUNIT_H_
#define ZOOPARITY_SERVER_REPORTS_CI_JUNIT_H_

#include <string>

#include "zooparity/v1/suite.pb.h"

namespace zooparity {

// One test for each case. A fault or an overspent budget is a failure, a run with no verdict an
// error, and one whose findings are tolerated is skipped.
std::string JUnitOf(const v1::SuiteReport& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_CI_JUNIT_H_
