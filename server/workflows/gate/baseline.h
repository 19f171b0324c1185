#ifndef ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_

#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity::cli {

// Side, layer, phase and kind: what stays the same from one run of a case to the next.
using FindingIdentity = std::tuple<std::string, std::string, v1::Phase, v1::FindingKind>;
FindingIdentity IdentityOf(const v1::SortedFinding& sorted);

// The faults that a case still has, each with its largest error.
google::protobuf::RepeatedPtrField<v1::BaselineFinding> FaultsOf(const v1::CaseResult& result);

// The case of that name and seed; failing that, of that name. Null if there is none with a report.
const v1::CaseResult* FindCase(const v1::SuiteReport& suite, const v1::CaseResult& like);

// The index of the side that a request gave as `backend`, or -1.
int FindSide(const v1::CaseResult& result, const std::string& backend);

// Marks each finding as new or existing, adds those that are fixed, and marks the layers that have
// fallen back on a reference kernel.
void SortAgainst(const v1::SuiteReport& baseline, v1::CaseResult& result);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_GATE_BASELINE_H_
