#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_

#include <string>

#include "zooparity/v1/report.pb.h"

// The parts of a summary that say what went wrong, and how often. Each is empty if it has nothing
// to say, and otherwise starts with a blank line.

namespace zooparity::cli {

std::string DescribeFindings(const v1::Report& report);
std::string DescribeRepeats(const v1::Report& report);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_
