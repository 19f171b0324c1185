#ifndef ZOOPARITY_JUDGE_FINDINGS_FINDINGS_H_
#define ZOOPARITY_JUDGE_FINDINGS_FINDINGS_H_

#include <string>
#include <vector>

#include "core/recording/recording.h"
#include "judge/bounds/assess.h"
#include "zooparity/trace.pb.h"

// Puts what the judge saw into the words of a report. The caller adds the side and the step.

namespace zooparity {

v1::Audit AuditOf(const Recording& recording, int operation, const audit::Assessment& assessment);

// For an assessment that is beyond its bound, or not finite.
v1::Finding FindingOf(const Recording& recording, int operation,
                      const audit::Assessment& assessment);

// For an assessment of a sum that was rounded early.
v1::Finding ObservationOf(const Recording& recording, int operation, audit::Assessment assessment);

v1::Finding CorruptionOf(const Recording& recording, TensorId id, const std::string& detail);
// For a change that a side's recorder saw.
v1::Finding CorruptionOf(const Change& change);

// One for each guard zone that the operation wrote to. Only a trail can show them.
std::vector<v1::Finding> OverrunsOf(const Recording& recording, int operation);

// For a kernel that promised to repeat its bits.
v1::Finding BrokenPromiseOf(const Recording& recording, int operation, TensorId output);

// The results of later operations that are computed from this one's, directly or not.
int CountDependents(const Program& program, int operation);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_FINDINGS_FINDINGS_H_
