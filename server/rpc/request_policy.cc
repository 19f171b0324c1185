#include "server/rpc/request_policy.h"

#include "absl/strings/str_cat.h"

namespace zooparity {

absl::Status RequestPolicy::Check(const v1::Comparison& request) const {
  constexpr size_t kMostBytes = 8192, kMostBytesOfUploads = 256 << 10;
  v1::Comparison rest = request;
  rest.clear_uploads();
  if (rest.ByteSizeLong() > kMostBytes ||
      request.ByteSizeLong() > kMostBytes + kMostBytesOfUploads) {
    return absl::InvalidArgumentError(absl::StrCat("a request may be at most ", kMostBytes,
                                                   " bytes long, and its list of uploads ",
                                                   kMostBytesOfUploads));
  }
  if (!request.inject().empty() && !allow_injection) {
    return absl::PermissionDeniedError(
        "the server plants no faults unless it is started with --allow-injection");
  }
  return absl::OkStatus();
}

}  // namespace zooparity
