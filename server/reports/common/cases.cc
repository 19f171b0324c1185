#include "server/reports/common/cases.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace zooparity {

const v1::CaseResult* FindCase(const v1::SuiteReport& suite, const v1::CaseResult& like) {
  const v1::CaseResult* found = nullptr;
  for (const v1::CaseResult& each : suite.cases()) {
    if (each.name() == like.name() && each.has_report() &&
        (found == nullptr || each.seed() == like.seed()))
      found = &each;
  }
  return found;
}

int FindSide(const v1::CaseResult& result, const std::string& backend) {
  const auto& sides = result.report().sides();
  const auto found = std::ranges::find(sides, backend, &v1::Side::backend);
  return found == sides.end() ? -1 : static_cast<int>(found - sides.begin());
}

std::string WordFor(v1::Outcome outcome) {
  return absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripPrefix(Outcome_Name(outcome), "OUTCOME_")), {{"_", " "}});
}

}  // namespace zooparity
