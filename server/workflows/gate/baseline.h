#ifndef ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_

#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity {

// Side, layer, phase and kind: what stays the same from one run of a case to the next.
using FindingIdentity = std::tuple<std::string, std::string, v1::Phase, v1::FindingKind>;
FindingIdentity IdentityOf(const v1::SortedFinding& sorted);

// The faults that a case still has, each with its largest error.
google::protobuf::RepeatedPtrField<v1::BaselineFinding> FaultsOf(const v1::CaseResult& result);

// Marks each finding as new or existing, adds those that are fixed, and marks the layers that have
// fallen back on a reference kernel.
void SortAgainst(const v1::SuiteReport& baseline, v1::CaseResult& result);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_
