#ifndef ZOOPARITY_SERVER_REPORTS_CI_MARKDOWN_H_
#define ZOOPARITY_SERVER_REPORTS_CI_MARKDOWN_H_

#include <string>

#include "zooparity/v1/suite.pb.h"

namespace zooparity {

// A summary for a CI job's page or a pull request: what went wrong, then the table. `against` may
// be null.
std::string MarkdownOf(const v1::SuiteReport& report, const v1::SuiteReport* against);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_CI_MARKDOWN_H_
