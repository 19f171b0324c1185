#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/verdict.h"
#include "server/fleet/parts.h"
#include "server/fleet/report_merge.h"

namespace zooparity::fleet {
namespace {

// A wrong result that is tolerated must not hide a crash in the same place.
auto IdentityOf(const v1::Finding& finding) {
  const bool has_symptom = finding.symptom() != v1::FINDING_KIND_UNSPECIFIED;
  return std::tuple(finding.side(), finding.step(), finding.layer(), finding.phase(),
                    finding.tensor(), has_symptom ? finding.symptom() : finding.kind(),
                    finding.has_other_side() ? finding.other_side() : -1);
}

// "for seeds 3 to 4 on gpu-7".
std::string PlaceOf(const v1::Comparison& stretch, const Outcome& outcome) {
  return absl::StrCat("for seeds ", stretch.seed(), " to ", stretch.seed() + stretch.seeds() - 1,
                      outcome.host().empty() ? "" : " on ", outcome.host());
}

void AddFindings(const v1::Report& part, v1::Report& whole) {
  for (const v1::Finding& finding : part.findings()) {
    const auto known =
        std::ranges::find(*whole.mutable_findings(), IdentityOf(finding), IdentityOf);
    if (known == whole.mutable_findings()->end()) {
      *whole.add_findings() = finding;
      continue;
    }
    KeepWorst(finding, *known);
    known->mutable_frequency()->set_failures(known->frequency().failures() +
                                             finding.frequency().failures());
    if (finding.kind() != v1::FINDING_KIND_FLAKY || known->kind() == v1::FINDING_KIND_FLAKY)
      continue;
    known->set_symptom(known->kind());
    known->set_kind(v1::FINDING_KIND_FLAKY);
  }
}

void AddRepeats(const v1::Repeatability& part, v1::Repeatability& whole) {
  const int runs = whole.frequency().runs() + part.frequency().runs(),
            failures = whole.frequency().failures() + part.frequency().failures();
  *whole.mutable_frequency() = FrequencyOf(failures, runs);
  whole.set_worst_ratio(std::fmax(whole.worst_ratio(), part.worst_ratio()));
  if (part.has_first_variation() && !whole.has_first_variation())
    *whole.mutable_first_variation() = part.first_variation();
  if (part.stability() == v1::STABILITY_FLAKY || whole.stability() == v1::STABILITY_FLAKY) {
    whole.set_stability(v1::STABILITY_FLAKY);
  } else if (failures > 0) {
    whole.set_stability(failures == runs ? v1::STABILITY_ALWAYS_WRONG
                                         : v1::STABILITY_WRONG_FOR_SOME_SEEDS);
  } else {
    whole.set_stability(std::max(whole.stability(), part.stability()));
  }
}

}  // namespace

absl::StatusOr<v1::Report> MergeSeeds(const v1::Comparison& request, const Outcomes& outcomes) {
  const std::vector<v1::Comparison> stretches = StretchesOf(request);
  const auto first = std::ranges::find_if(outcomes, &Outcome::has_report);
  const auto lost = std::ranges::find_if_not(outcomes, &Outcome::has_report);
  // A fault that was found stays found, whatever became of other seeds.
  const bool has_failed = std::ranges::any_of(outcomes, [](const Outcome& outcome) {
    return outcome.report().verdict() == v1::VERDICT_FAIL;
  });
  if (lost != outcomes.end() && !has_failed) {
    if (stretches.size() > 1)
      return At(PlaceOf(stretches[lost - outcomes.begin()], *lost), StatusOf(*lost));
    return request.hosts_size() == 1 ? At("on " + request.hosts(0), StatusOf(*lost))
                                     : StatusOf(*lost);
  }

  v1::Report whole = first->report();
  *whole.add_hosts() = ResultOf(*first);
  if (stretches.size() == 1) return whole;
  *whole.mutable_comparison() = request;
  Gaps gaps;
  v1::Timings::Stage& others = *whole.mutable_timings()->add_stages();
  others.set_name("other seeds, on any host");
  for (size_t index = 0; index < outcomes.size(); ++index) {
    const Outcome& outcome = outcomes[index];
    const v1::Report& part = outcome.report();
    const std::string place = PlaceOf(stretches[index], outcome);
    gaps.Add(place, outcome, whole);
    if (&outcome == &*first) continue;
    v1::HostResult& result = *whole.add_hosts() = ResultOf(outcome);
    result.set_seed(stretches[index].seed());
    result.set_seeds(stretches[index].seeds());
    AddRemarks(place, part, whole);
    whole.mutable_seeds()->MergeFrom(part.seeds());
    AddFindings(part, whole);
    for (int side = 0; side < std::min(part.sides_size(), whole.sides_size()); ++side)
      AddRepeats(part.sides(side).repeatability(),
                 *whole.mutable_sides(side)->mutable_repeatability());
    others.set_seconds(others.seconds() + part.timings().total_seconds());
  }
  whole.mutable_timings()->set_total_seconds(whole.timings().total_seconds() + others.seconds());
  for (v1::Finding& finding : *whole.mutable_findings()) {
    const int failures = finding.frequency().failures();
    *finding.mutable_frequency() = FrequencyOf(
        failures,
        std::max(failures, whole.sides(finding.side()).repeatability().frequency().runs()));
  }
  const std::string gap = gaps.ToString();
  whole.set_gap(gap);
  Decide(gap.empty() ? absl::OkStatus() : absl::UnknownError(gap), whole);
  return whole;
}

}  // namespace zooparity::fleet
