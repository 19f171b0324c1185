#include "clients/cli/terminal/exit.h"

#include <iostream>

#include "core/base/names.h"
#include "server/workflows/runner.h"

namespace zooparity::cli {

Exit ExitOf(const absl::Status& error) {
  return IsRefusal(error) ? Exit::kBadInput : Exit::kNoVerdict;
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

Exit ExitOf(v1::Verdict verdict, bool delivered) {
  if (verdict == v1::VERDICT_FAIL) return Exit::kFault;
  return verdict == v1::VERDICT_PASS && delivered ? Exit::kPass : Exit::kNoVerdict;
}

bool WarnOf(const absl::Status& status) {
  if (!status.ok()) std::cerr << "zooparity: " << Printable(status.message()) << "\n";
  return status.ok();
}

}  // namespace zooparity::cli
