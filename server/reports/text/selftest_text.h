#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_SELFTEST_TEXT_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_SELFTEST_TEXT_H_

#include <string>

#include "zooparity/v1/selftest.pb.h"

namespace zooparity {

// The table of the faults that were planted on one side, after a blank line.
std::string DescribeSelfTest(const v1::SelfTestSide& tested);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_SELFTEST_TEXT_H_
