#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_KNOWN_FAULTS_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_KNOWN_FAULTS_H_

#include <span>
#include <string>
#include <vector>

#include "zooparity/v1/report.pb.h"

// The findings that a CI job tolerates: the request's known faults, and those of its baseline.

namespace zooparity {

// As a shell pattern. An empty one matches anything, and a name that has brackets matches itself.
bool Matches(const std::string& pattern, const std::string& name);

// Whether its patterns match the fault, whatever the error.
bool Names(const v1::KnownFault& known, const v1::BaselineFinding& fault);

// The faults that a finding stands for: itself, with the largest error among its consequences of
// the same kind and phase, and then each other consequence. It is tolerated only if all of them
// are, so that an old overrun cannot hide a new wrong result. `side` is as in Side.backend.
std::vector<v1::BaselineFinding> FaultsIn(const v1::Finding& finding, const std::string& side);

// Whether the baseline has each of `faults`, with more than a tenth of its present error.
bool IsInBaseline(std::span<const v1::BaselineFinding> faults,
                  const google::protobuf::RepeatedPtrField<v1::BaselineFinding>& baseline);

// Sets Finding.known_as and Finding.in_baseline.
void MarkTolerated(v1::Report& report);
// For a finding that has been marked.
bool IsTolerated(const v1::Finding& finding);

// For a run that is under way, whose finding may still turn out to be flaky.
bool MayBeTolerated(const v1::Report& report, const v1::Finding& finding);

// Why a finding is not tolerated although a known fault or the baseline names it. Otherwise empty.
std::string WhyNotTolerated(const v1::Report& report, const v1::Finding& finding);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_KNOWN_FAULTS_H_
