#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_DIFF_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_DIFF_TEXT_H_

#include <string>

#include "zooparity/v1/diff.pb.h"

namespace zooparity {

std::string DescribeDiff(const v1::RunDiff& diff);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_DIFF_TEXT_H_
