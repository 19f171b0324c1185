#include "server/fleet/parts.h"

#include <algorithm>

#include "server/comparison/request.h"

namespace zooparity::fleet {

std::vector<v1::Comparison> PartsOf(const v1::Comparison& request) {
  // Each sends a whole report. And only a run of several seeds reruns one that fails.
  constexpr int kMostStretches = 32, kShortestStretch = 2;
  std::vector<v1::Comparison> parts;
  if (request.each_host()) {
    for (const std::string& host : request.hosts()) {
      parts.emplace_back(request).clear_hosts();
      parts.back().add_hosts(host);
    }
    return parts;
  }
  const int64_t seeds = request.seeds();
  const int64_t count = std::min<int64_t>(seeds / kShortestStretch, kMostStretches);
  if (count < 2 || !TracePaths(request).empty()) return {request};
  for (int64_t index = 0; index < count; ++index) {
    v1::Comparison& part = parts.emplace_back(request);
    part.set_seed(request.seed() + seeds * index / count);
    part.set_seeds(static_cast<int>(seeds * (index + 1) / count - seeds * index / count));
    if (index == 0) continue;
    // These are of the first seed.
    part.clear_explain();
    part.clear_keep_outputs();
    part.clear_profile();
  }
  return parts;
}

v1::HostResult ResultOf(const Outcome& outcome) {
  v1::HostResult result;
  result.set_host(outcome.host());
  result.set_kind(outcome.kind());
  result.set_verdict(outcome.has_report() ? outcome.report().verdict() : v1::VERDICT_INCONCLUSIVE);
  result.set_reason(outcome.has_report() ? outcome.report().reason() : outcome.message());
  result.set_seed(outcome.report().seed());
  result.set_seeds(outcome.report().comparison().seeds());
  return result;
}

}  // namespace zooparity::fleet
