#ifndef ZOOPARITY_SERVER_REPORTS_TEXT_RUN_SUMMARY_H_
#define ZOOPARITY_SERVER_REPORTS_TEXT_RUN_SUMMARY_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// "PASS", "FAIL" or "NO VERDICT".
std::string VerdictWord(v1::Verdict verdict);

// A report on one screen. `server` is where it ran; empty for this process.
std::string Summarize(const v1::Report& report, const std::string& server);

// The first side that did not start, if the run has no verdict; or else null.
const v1::Side* MissingSide(const v1::Report& report);
// What to do about a side that did not start. Empty, or begins with a blank line.
std::string Advice(const v1::Report& report);

// "oneDNN 3.13.4, avx2, AMD EPYC 9655".
std::string RunsOn(const v1::Side& side);

// "batch 32, channels 4, height 32, width 32".
std::string Describe(const v1::Sizes& sizes);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_TEXT_RUN_SUMMARY_H_
