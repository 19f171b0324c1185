#ifndef ZOOPARITY_CORE_RECORDING_FAULTS_H_
#define ZOOPARITY_CORE_RECORDING_FAULTS_H_

#include "zooparity/trace.pb.h"

namespace zooparity {

// A crash or a hang.
bool IsDeath(const v1::Finding& finding);

// The finding for a side's death, but for its side and step.
v1::Finding FindingOf(const Death& death);

// Whether the tensors of a step cannot show the finding, so that a trace has to carry it.
bool IsInvisibleInTensors(const v1::Finding& finding);

// From the index that a side had when it was recorded to the one that it has now.
using Companions = google::protobuf::Map<int32_t, int32_t>;

// Gives a finding and its consequences their side and step. Its `other_side` is renumbered, or
// cleared if that side is not among the companions.
v1::Finding Attributed(v1::Finding finding, int side, int step, const Companions& companions = {});

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_FAULTS_H_
