#include "server/engine/verdict/first_fault.h"

#include <algorithm>

#include "server/engine/verdict/known_faults.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity {

std::optional<v1::Report> ReportOfFirstFault(const v1::Report& so_far) {
  const auto finding = std::ranges::find_if_not(
      so_far.findings(), [&](const v1::Finding& each) { return MayBeTolerated(so_far, each); });
  if (finding == so_far.findings().end()) return std::nullopt;
  v1::Report report;
  report.set_format_version(so_far.format_version());
  report.set_zooparity_version(so_far.zooparity_version());
  report.set_seed(so_far.seed());
  *report.mutable_comparison() = so_far.comparison();
  *report.mutable_injections() = so_far.injections();
  for (const v1::Side& side : so_far.sides()) {
    v1::Side& copy = *report.add_sides();
    copy.set_backend(side.backend());
    copy.set_incomplete(true);
  }
  *report.add_findings() = *finding;
  Decide(absl::OkStatus(), report);
  // It has to fit in one message of a fleet. Whoever keeps it has the request.
  report.clear_comparison();
  return report;
}

}  // namespace zooparity
