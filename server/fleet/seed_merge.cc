#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "server/comparison/frequency.h"
#include "server/comparison/verdict.h"
#include "server/fleet/parts.h"

namespace zooparity::fleet {
namespace {

auto PlaceOf(const v1::Finding& finding) {
  return std::tuple(finding.side(), finding.step(), finding.layer(), finding.phase(),
                    finding.tensor());
}

void AddFindings(const v1::Report& part, v1::Report& whole) {
  for (const v1::Finding& finding : part.findings()) {
    const auto known = std::ranges::find(*whole.mutable_findings(), PlaceOf(finding), PlaceOf);
    if (known == whole.mutable_findings()->end()) {
      *whole.add_findings() = finding;
      continue;
    }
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

absl::StatusOr<v1::Report> MergeSeeds(const v1::Comparison& request, Outcomes outcomes) {
  const auto has_reported = [](const Outcome& outcome) { return outcome.has_report(); };
  const auto first = std::ranges::find_if(outcomes, has_reported);
  const auto lost = std::ranges::find_if_not(outcomes, has_reported);
  // A fault that was found stays found, whatever became of other seeds.
  const bool has_failed = std::ranges::any_of(outcomes, [](const Outcome& outcome) {
    return outcome.report().verdict() == v1::VERDICT_FAIL;
  });
  if (lost != outcomes.end() && !has_failed) return StatusOf(*lost);

  v1::Report whole = first->report();
  *whole.add_hosts() = ResultOf(*first);
  if (outcomes.size() == 1 && whole.comparison().seeds() == request.seeds()) return whole;
  *whole.mutable_comparison() = request;
  absl::Status gap;
  v1::Timings::Stage& others = *whole.mutable_timings()->add_stages();
  others.set_name("other seeds, on any host");
  for (const Outcome& outcome : outcomes) {
    const v1::Report& part = outcome.report();
    if (part.verdict() == v1::VERDICT_INCONCLUSIVE) gap.Update(absl::UnknownError(part.reason()));
    if (&outcome == &*first) continue;
    *whole.add_hosts() = ResultOf(outcome);
    whole.mutable_seeds()->MergeFrom(part.seeds());
    AddFindings(part, whole);
    for (int side = 0; side < std::min(part.sides_size(), whole.sides_size()); ++side)
      AddRepeats(part.sides(side).repeatability(),
                 *whole.mutable_sides(side)->mutable_repeatability());
    others.set_seconds(others.seconds() + part.timings().total_seconds());
  }
  whole.mutable_timings()->set_total_seconds(whole.timings().total_seconds() + others.seconds());
  for (v1::Finding& finding : *whole.mutable_findings()) {
    // Its kind may have changed.
    finding.clear_known_as();
    const int failures = finding.frequency().failures();
    *finding.mutable_frequency() = FrequencyOf(
        failures,
        std::max(failures, whole.sides(finding.side()).repeatability().frequency().runs()));
  }
  Decide(gap, whole);
  return whole;
}

}  // namespace zooparity::fleet
