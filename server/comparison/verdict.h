#ifndef ZOOPARITY_SERVER_COMPARISON_VERDICT_H_
#define ZOOPARITY_SERVER_COMPARISON_VERDICT_H_

#include "absl/status/status.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Sets the verdict and its reason from the report's findings and audits. `interruption` is what
// ended the run early, if anything did. Nothing passes by default.
void Decide(const absl::Status& interruption, v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_VERDICT_H_
