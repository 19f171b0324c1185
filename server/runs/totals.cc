#include "server/runs/totals.h"

#include <algorithm>
#include <cmath>

#include "core/base/names.h"

namespace zooparity {

Totals TotalsOf(const v1::Run& run, const v1::Report* report) {
  Totals totals = {{kRunsTotal + OutcomeName(run), 1}};
  std::string outcome = OutcomeName(run);
  if (report != nullptr) {
    for (const v1::Finding& finding : report->findings())
      ++totals[kFindingsTotal + Name(finding.kind())];
    totals[kMillisecondsTotal] = std::llround(report->timings().total_seconds() * 1000);
    if (!report->findings().empty() &&
        std::ranges::all_of(report->findings(), &v1::Finding::has_known_as)) {
      outcome = run.gate() == v1::GATE_TOLERATED     ? "accepted"
                : run.gate() == v1::GATE_OVER_BUDGET ? Name(run.gate())
                                                     : Name(v1::VERDICT_INCONCLUSIVE);
    }
  }
  if (run.tracked()) totals[kTrackedRunsTotal + outcome] = 1;
  return totals;
}

}  // namespace zooparity
