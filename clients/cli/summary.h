#ifndef ZOOPARITY_CLIENTS_CLI_SUMMARY_H_
#define ZOOPARITY_CLIENTS_CLI_SUMMARY_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

// A report on one screen. `server` is where it ran; empty for this process.
std::string Summarize(const v1::Report& report, const std::string& server);

// The shell command that runs the same comparison again, without the flags that are at their
// default.
std::string RepeatCommand(const v1::Comparison& request, const std::string& server);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_SUMMARY_H_
