#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_

#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Decides what a CI job makes of a report that has its verdict: marks the findings that are
// tolerated, and sets `overspends`, `gate` and `gate_reason`. It reads nothing but the report, and
// may be called again after reports have been merged. A report that was stored without `gap`,
// `Side.steps` and `Side.incomplete` gets those too.
void ApplyGate(v1::Report& report);

// The word and the sentence that head a report: its verdict's, unless that is a pass which the gate
// does not let through. A failure names a finding that is not tolerated, if it has one. The word is
// "pass", "fail", "no verdict" or "over budget".
struct ReportHeadline {
  std::string word;
  std::string reason;
};
ReportHeadline HeadlineOf(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_
