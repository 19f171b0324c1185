#ifndef ZOOPARITY_SERVER_REPORTS_COMMON_REPEAT_COMMAND_H_
#define ZOOPARITY_SERVER_REPORTS_COMMON_REPEAT_COMMAND_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Quoted, if a shell would otherwise read it as more than text.
std::string ShellWord(const std::string& word);

// The shell command that runs the same comparison again, without the flags that are at their
// default.
std::string RepeatCommand(const v1::Comparison& request, const std::string& server);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_COMMON_REPEAT_COMMAND_H_
