#ifndef ZOOPARITY_SERVER_ENGINE_VERDICT_VERDICT_H_
#define ZOOPARITY_SERVER_ENGINE_VERDICT_VERDICT_H_

#include <string>

#include "absl/status/status.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// The key of Side.environment that names the framework, if the side ran in one.
inline constexpr const char* kFrameworkFact = "framework";

// "side 1 (cudnn)".
std::string SideName(const v1::Report& report, int side);

// It is within its bound, or there is no rule for it and the request lists it as unchecked.
bool AllowsAPass(const v1::Comparison& request, const v1::Audit& audit);

// The side is to blame for the finding, or is one of two that differ.
bool Involves(const v1::Finding& finding, int side);

// Such an audit was carried out, and so leaves no gap.
bool FoundAFault(const v1::Audit& audit);

// Those that the side completed in the first run.
int StepsOf(const v1::Report& report, int side);

// "99.9%" for anything just short of all.
std::string PercentRoundedDown(double share);

// Unless every audit was carried out, an error that says where and why the first was not. What has
// no rule is left to CheckSideCanPass, which names all of it at once.
absl::Status CheckAllAudited(const v1::Report& report, uint64_t seed,
                             const google::protobuf::RepeatedPtrField<v1::Audit>& audits);

// The error for a side that has this gap.
absl::Status NotCheckedInFull(const v1::Report& report, int side, const std::string& gap);

// An error if the side's entry in the report forbids a pass although its audits hold.
absl::Status CheckSideCanPass(const v1::Report& report, int index);

// Sets the verdict and its reason. `gap` is why not everything was audited, if so. Nothing passes
// by default.
void Decide(const absl::Status& gap, v1::Report& report);

// For a comparison that was cancelled: what its runs showed until then, after "; ". It may be
// empty.
std::string WhatWasSeen(const v1::Report& report);

// Whether the first finding has the side, layer and phase of the first injection.
bool FindsWhatWasPlanted(const v1::Report& report);

// Infinite for a result that is not finite: as NaN it would slip through `max` and `> 1`.
double RatioOf(const v1::Audit& audit);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_VERDICT_VERDICT_H_
