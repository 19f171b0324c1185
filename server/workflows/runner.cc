#include "server/workflows/runner.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"

namespace zooparity {

std::string NewRequestId() {
  std::random_device entropy;
  return absl::StrFormat("%08x%08x%08x%08x", entropy(), entropy(), entropy(), entropy());
}

absl::Status CheckHasReport(const v1::Run& run) {
  if (run.state() == v1::RUN_STATE_FINISHED) return absl::OkStatus();
  if (run.state() == v1::RUN_STATE_REFUSED) return absl::InvalidArgumentError(run.reason());
  return absl::FailedPreconditionError(absl::StrCat(
      "run ", run.run_id(), " has no verdict: ",
      run.has_ended()
          ? run.reason()
          : absl::StrCat("it is ", Name(run.state()), " (", run.progress().activity(), ")")));
}

bool IsRefusal(const absl::Status& error) {
  return absl::IsInvalidArgument(error) || absl::IsNotFound(error) ||
         absl::IsPermissionDenied(error) || absl::IsUnauthenticated(error);
}

}  // namespace zooparity
