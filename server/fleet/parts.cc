#include "server/fleet/parts.h"

#include <algorithm>

#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"

namespace zooparity::fleet {

std::vector<v1::Comparison> StretchesOf(const v1::Comparison& request) {
  // Each sends a whole report. And only a run of several seeds reruns one that fails.
  constexpr int kMostStretches = 32, kShortestStretch = 2;
  std::vector<v1::Comparison> parts;
  const int64_t seeds = request.seeds();
  const int64_t count = std::min<int64_t>(seeds / kShortestStretch, kMostStretches);
  if (count < 2 || !TracePaths(request).empty()) return {request};
  for (int64_t index = 0; index < count; ++index) {
    v1::Comparison& part = parts.emplace_back(request);
    part.set_seed(request.seed() + seeds * index / count);
    part.set_seeds(static_cast<int>(seeds * (index + 1) / count - seeds * index / count));
    if (index > 0) DropExtras(part);
  }
  return parts;
}

void DropExtras(v1::Comparison& part) { ClearFieldsWith(&v1::Setting::first_part_only, part); }

bool HasVerdict(const Outcome& outcome) {
  const v1::Verdict verdict = outcome.report().verdict();
  return verdict == v1::VERDICT_PASS || verdict == v1::VERDICT_FAIL;
}

absl::Status StatusOf(const Outcome& outcome) {
  absl::Status status(static_cast<absl::StatusCode>(outcome.code()), outcome.message());
  if (!status.ok() && !absl::IsCancelled(status)) return status;
  return absl::AbortedError("its agent sent no report");
}

v1::HostResult ResultOf(const Outcome& outcome) {
  v1::HostResult result;
  result.set_host(outcome.host());
  result.set_kind(outcome.kind());
  result.set_verdict(HasVerdict(outcome) ? outcome.report().verdict() : v1::VERDICT_INCONCLUSIVE);
  result.set_reason(outcome.has_report() ? outcome.report().reason()
                                         : std::string(StatusOf(outcome).message()));
  result.set_seed(outcome.report().seed());
  result.set_seeds(outcome.report().comparison().seeds());
  return result;
}

}  // namespace zooparity::fleet
