#include "server/access/request_policy.h"

#include <algorithm>

#include "core/base/refusal.h"

namespace zooparity {

absl::Status RequestPolicy::Check(const v1::SubmitRunRequest& submission) const {
  constexpr size_t kMostBytes = 8192, kMostBytesOfLists = 256 << 10, kLongestId = 512;
  const v1::Comparison& request = submission.comparison();
  v1::Comparison rest = request;
  Abridge(rest);
  if (rest.ByteSizeLong() > kMostBytes || request.ByteSizeLong() > kMostBytes + kMostBytesOfLists) {
    return Refusal("a request may be at most ", kMostBytes,
                   " bytes long, and its operation, uploads, known faults and baseline ",
                   kMostBytesOfLists);
  }
  if (submission.request_id().size() > kLongestId)
    return Refusal("a request id may be at most ", kLongestId, " bytes long");
  if (!allow_writing && !(request.record().empty() && request.dump().empty())) {
    return absl::PermissionDeniedError(
        "--record and --dump write files where the sides run, and so work only without --server");
  }
  if (!request.inject().empty() && !allow_injection) {
    return absl::PermissionDeniedError(
        "the server plants no faults unless it is started with --allow-injection");
  }
  return absl::OkStatus();
}

bool RequestPolicy::Tracks(const v1::Comparison& request) const {
  const auto& labels = request.labels();
  return !request.suite().empty() && request.has_seed() && !labels.contains("pull_request") &&
         labels.contains("branch") && std::ranges::count(main_branches, labels.at("branch")) > 0;
}

void Abridge(v1::Comparison& request) {
  request.clear_uploads();
  request.clear_known_faults();
  request.clear_baseline_findings();
  request.clear_operation();
}

}  // namespace zooparity
