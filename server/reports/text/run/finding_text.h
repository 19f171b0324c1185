#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_

#include <string>
#include <vector>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// What stands below a finding's title: its evidence, then its facts.
std::vector<std::string> DetailLines(const v1::FindingWording& wording);

// The parts of a summary that say what went wrong, and how often. Each is empty if it has nothing
// to say, and otherwise starts with a blank line.
std::string DescribeFindings(const v1::Report& report);
std::string DescribeRepeats(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_FINDING_TEXT_H_
