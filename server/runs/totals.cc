#include "server/runs/totals.h"

#include <algorithm>
#include <cmath>

#include "proto/names.h"

namespace zooparity {

Totals TotalsOf(const v1::Run& run, const v1::Report* report) {
  Totals totals = {{kRunsTotal + OutcomeName(run), 1}};
  bool accepted = false;
  if (report != nullptr) {
    for (const v1::Finding& finding : report->findings())
      ++totals[kFindingsTotal + Name(finding.kind())];
    totals[kMillisecondsTotal] = std::llround(report->timings().total_seconds() * 1000);
    accepted = !report->findings().empty() &&
               std::ranges::all_of(report->findings(), &v1::Finding::has_known_as);
  }
  if (run.tracked()) totals[kTrackedRunsTotal + (accepted ? "accepted" : OutcomeName(run))] = 1;
  return totals;
}

}  // namespace zooparity
