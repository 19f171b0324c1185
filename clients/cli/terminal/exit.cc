#include "clients/cli/terminal/exit.h"

#include <iostream>

#include "core/base/names.h"

namespace zooparity::cli {

Exit ExitOf(const absl::Status& error) {
  const bool bad_input = absl::IsInvalidArgument(error) || absl::IsNotFound(error) ||
                         absl::IsPermissionDenied(error) || absl::IsUnauthenticated(error);
  return bad_input ? Exit::kBadInput : Exit::kNoVerdict;
}

Exit ExitOf(v1::Outcome outcome, bool delivered) {
  switch (outcome) {
    case v1::OUTCOME_PASS:
    case v1::OUTCOME_TOLERATED:
      return delivered ? Exit::kPass : Exit::kNoVerdict;
    case v1::OUTCOME_OVER_BUDGET:
    case v1::OUTCOME_FAIL:
      return Exit::kFault;
    case v1::OUTCOME_REFUSED:
      return Exit::kBadInput;
    default:
      return Exit::kNoVerdict;
  }
}

bool WarnOf(const absl::Status& status) {
  if (!status.ok()) std::cerr << "zooparity: " << Printable(status.message()) << "\n";
  return status.ok();
}

}  // namespace zooparity::cli
