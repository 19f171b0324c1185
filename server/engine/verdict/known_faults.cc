#include "server/engine/verdict/known_faults.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"

namespace zooparity {
namespace {

using Fault = v1::BaselineFinding;
using Baseline = google::protobuf::RepeatedPtrField<Fault>;

// One fault's error varies a few times over with the seed and the step.
constexpr double kGrowthOfANewFault = 10;

// NaN would slip through every comparison.
double Larger(double so_far, double error) {
  return std::isnan(error) ? INFINITY : std::max(so_far, error);
}

// One race may leave a wrong number in one run and a NaN in the next.
bool HaveLikeSymptoms(const Fault& a, const Fault& b) {
  const auto symptom = [](const Fault& fault) {
    return fault.symptom() == v1::FINDING_KIND_NON_FINITE ? v1::FINDING_KIND_WRONG
                                                          : fault.symptom();
  };
  return a.symptom() == v1::FINDING_KIND_UNSPECIFIED || symptom(a) == symptom(b);
}

const Fault* FindIn(const Baseline& baseline, const Fault& fault) {
  const auto found = std::ranges::find_if(baseline, [&](const Fault& earlier) {
    return earlier.kind() == fault.kind() && earlier.phase() == fault.phase() &&
           earlier.layer() == fault.layer() && earlier.side() == fault.side() &&
           HaveLikeSymptoms(earlier, fault);
  });
  return found == baseline.end() ? nullptr : &*found;
}

// A finding about a whole module, or in a report that has no relative errors, has only a ratio.
double Growth(const Fault& earlier, const Fault& fault) {
  if (earlier.relative_error() > 0 && fault.relative_error() > 0)
    return fault.relative_error() / earlier.relative_error();
  return earlier.ratio() > 0 ? fault.ratio() / earlier.ratio() : 1;
}

bool HasGrown(const Baseline& baseline, const Fault& fault) {
  const Fault* const earlier = FindIn(baseline, fault);
  return earlier != nullptr && Growth(*earlier, fault) >= kGrowthOfANewFault;
}

const v1::KnownFault* KnownAs(const v1::Comparison& request, const Fault& fault) {
  for (const v1::KnownFault& known : request.known_faults()) {
    if (!Names(known, fault)) continue;
    // An error that was not measured cannot be shown to be within a limit.
    const bool is_covered =
        known.has_largest_error()
            ? fault.relative_error() > 0 && fault.relative_error() <= known.largest_error()
            : !HasGrown(request.baseline_findings(), fault);
    if (is_covered) return &known;
  }
  return nullptr;
}

const v1::KnownFault* KnownAs(const v1::Comparison& request, std::span<const Fault> faults) {
  const auto is_known = [&](const Fault& fault) { return KnownAs(request, fault) != nullptr; };
  return std::ranges::all_of(faults, is_known) ? KnownAs(request, faults.front()) : nullptr;
}

// A limit that a known fault states holds whatever the baseline has.
bool AreExisting(const v1::Comparison& request, std::span<const Fault> faults) {
  const auto is_beyond_its_limit = [&](const Fault& fault) {
    return KnownAs(request, fault) == nullptr &&
           std::ranges::any_of(request.known_faults(), [&](const v1::KnownFault& known) {
             return known.has_largest_error() && Names(known, fault);
           });
  };
  return IsInBaseline(faults, request.baseline_findings()) &&
         std::ranges::none_of(faults, is_beyond_its_limit);
}

bool AreTolerated(const v1::Comparison& request, std::span<const Fault> faults) {
  return KnownAs(request, faults) != nullptr || AreExisting(request, faults);
}

std::vector<Fault> FaultsOf(const v1::Report& report, const v1::Finding& finding) {
  return FaultsIn(finding, report.sides(finding.side()).backend());
}

}  // namespace

bool Matches(const std::string& pattern, const std::string& name) {
  return pattern.empty() || pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool Names(const v1::KnownFault& known, const Fault& fault) {
  return Matches(known.side(), fault.side()) && Matches(known.layer(), fault.layer()) &&
         Matches(known.phase(), Name(fault.phase())) && Matches(known.kind(), Name(fault.kind()));
}

std::vector<Fault> FaultsIn(const v1::Finding& finding, const std::string& side) {
  const auto measure = [](const v1::Finding& from, Fault& fault) {
    fault.set_relative_error(Larger(fault.relative_error(), from.relative_error()));
    fault.set_ratio(Larger(fault.ratio(), from.ratio()));
  };
  std::vector<Fault> faults;
  const auto add = [&](const v1::Finding& from) {
    Fault& fault = faults.emplace_back();
    fault.set_side(side);
    fault.set_layer(from.layer());
    fault.set_phase(from.phase());
    fault.set_kind(from.kind());
    fault.set_symptom(from.symptom());
    measure(from, fault);
  };
  add(finding);
  for (const v1::Finding& consequence : finding.consequences()) {
    const bool is_alike =
        consequence.kind() == finding.kind() || consequence.kind() == finding.symptom();
    if (is_alike && consequence.phase() == finding.phase()) {
      measure(consequence, faults.front());
      continue;
    }
    add(consequence);
    if (!is_alike) continue;
    faults.back().set_kind(finding.kind());
    faults.back().set_symptom(finding.symptom());
  }
  return faults;
}

bool IsInBaseline(std::span<const Fault> faults, const Baseline& baseline) {
  return std::ranges::all_of(faults, [&](const Fault& fault) {
    return FindIn(baseline, fault) != nullptr && !HasGrown(baseline, fault);
  });
}

void MarkTolerated(v1::Report& report) {
  const v1::Comparison& request = report.comparison();
  for (v1::Finding& finding : *report.mutable_findings()) {
    const std::vector<Fault> faults = FaultsOf(report, finding);
    finding.clear_known_as();
    if (const v1::KnownFault* const known = KnownAs(request, faults))
      *finding.mutable_known_as() = *known;
    finding.set_in_baseline(AreExisting(request, faults));
  }
}

bool IsTolerated(const v1::Finding& finding) {
  return finding.has_known_as() || finding.in_baseline();
}

bool MayBeTolerated(const v1::Report& report, const v1::Finding& finding) {
  std::vector<Fault> faults = FaultsOf(report, finding);
  if (AreTolerated(report.comparison(), faults)) return true;
  for (Fault& fault : faults) {
    if (fault.kind() != finding.kind() || fault.kind() == v1::FINDING_KIND_FLAKY) continue;
    fault.set_symptom(fault.kind());
    fault.set_kind(v1::FINDING_KIND_FLAKY);
  }
  return AreTolerated(report.comparison(), faults);
}

std::string WhyNotTolerated(const v1::Report& report, const v1::Finding& finding) {
  const v1::Comparison& request = report.comparison();
  const std::vector<Fault> faults = FaultsOf(report, finding);
  const auto fault = std::ranges::find_if_not(faults, [&](const Fault& each) {
    return AreTolerated(request, {&each, 1});
  });
  if (fault == faults.end()) return "";
  for (const v1::KnownFault& known : request.known_faults()) {
    if (!known.has_largest_error() || !Names(known, *fault)) continue;
    return absl::StrFormat(
        "its error is %s, and the known fault %s covers at most %.3g",
        fault->relative_error() > 0 ? absl::StrFormat("%.3g", fault->relative_error()) : "unknown",
        known.name(), known.largest_error());
  }
  if (const Fault* const earlier = FindIn(request.baseline_findings(), *fault))
    return absl::StrFormat("its error is %.3g times the baseline's", Growth(*earlier, *fault));
  if (fault == faults.begin()) return "";
  return absl::StrCat("it comes with a fault that is not tolerated: ", Name(fault->kind()), " at ",
                      fault->layer(), ", ", Name(fault->phase()));
}

}  // namespace zooparity
