#include "server/access/request_policy.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "server/engine/request/fields.h"
#include "server/workflows/runner.h"

namespace zooparity {

absl::Status RequestPolicy::Check(const v1::SubmitRunRequest& submission) const {
  constexpr size_t kMostBytes = 8192, kMostBytesOfLists = 256 << 10;
  const v1::Comparison& request = submission.comparison();
  v1::Comparison rest = request;
  Abridge(rest);
  if (rest.ByteSizeLong() > kMostBytes || request.ByteSizeLong() > kMostBytes + kMostBytesOfLists) {
    return Refusal("a request may be at most ", kMostBytes,
                   " bytes long, and its operation, uploads, known faults and baseline ",
                   kMostBytesOfLists);
  }
  if (submission.request_id().size() > kLongestRequestId)
    return Refusal("a request id may be at most ", kLongestRequestId, " bytes long");
  const auto is_set = [&](const RequestField& field) { return field.IsSet(request); };
  if (!allow_writing && std::ranges::any_of(FieldsWith(&v1::Setting::writes_files), is_set)) {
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

void Abridge(v1::Comparison& request) { ClearFieldsWith(&v1::Setting::is_bulky, request); }

}  // namespace zooparity
