#ifndef ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_
#define ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

// What changed from one run to another: in the request and, for each side, in its environment, its
// implementations, its numbers, its bits and its findings.
std::string DescribeChanges(const v1::Report& before, const v1::Report& after);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_
