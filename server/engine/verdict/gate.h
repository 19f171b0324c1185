#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Decides what a CI job makes of a report that has its verdict: marks the findings that are
// tolerated, sets `overspends`, `gate` and `gate_reason`, and words the headline and the findings.
// It reads nothing but the report, and may be called again after reports have been merged. A report
// that was stored without `gap`, `Side.steps` and `Side.incomplete` gets those too.
void ApplyGate(v1::Report& report);

// Adds the gate and the wording to a report that an earlier release stored without them.
void CompleteStoredReport(v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_GATE_H_
