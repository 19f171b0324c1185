#include "server/comparison/known_faults.h"

#include <fnmatch.h>

#include <algorithm>

#include "proto/names.h"

namespace zooparity {

bool Matches(const std::string& pattern, const std::string& name) {
  return pattern.empty() || pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

void MarkKnownFaults(v1::Report& report) {
  const auto& known_faults = report.comparison().known_faults();
  for (v1::Finding& finding : *report.mutable_findings()) {
    const auto found = std::ranges::find_if(known_faults, [&](const v1::KnownFault& known) {
      return Matches(known.side(), report.sides(finding.side()).backend()) &&
             Matches(known.layer(), finding.layer()) &&
             Matches(known.phase(), Name(finding.phase())) &&
             Matches(known.kind(), Name(finding.kind()));
    });
    if (found != known_faults.end()) *finding.mutable_known_as() = *found;
  }
}

}  // namespace zooparity
