#ifndef ZOOPARITY_SERVER_REPORTS_COMMON_CASES_H_
#define ZOOPARITY_SERVER_REPORTS_COMMON_CASES_H_

#include <string>

#include "zooparity/v1/suite.pb.h"

namespace zooparity {

// The case of that name and seed; failing that, of that name. Null if there is none with a report.
const v1::CaseResult* FindCase(const v1::SuiteReport& suite, const v1::CaseResult& like);

// The index of the side that a request gave as `backend`, or -1.
int FindSide(const v1::CaseResult& result, const std::string& backend);

// "pass", "no verdict", "over budget".
std::string WordFor(v1::Outcome outcome);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_COMMON_CASES_H_
