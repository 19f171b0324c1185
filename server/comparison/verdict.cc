#include "server/comparison/verdict.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "proto/names.h"

namespace zooparity {
namespace {

// "side 1 (cudnn), step 0, stem.conv, forward".
template <typename Message>
std::string Place(const v1::Report& report, const Message& message) {
  std::string place =
      absl::StrCat("side ", message.side(), " (", report.sides(message.side()).backend(),
                   "), step ", message.step());
  if (!message.layer().empty())
    absl::StrAppend(&place, ", ", message.layer(), ", ", Name(message.phase()));
  return place;
}

std::string WhatPassed(const v1::Report& report) {
  const auto& audits = report.audits();
  std::string text =
      absl::StrCat("all ", audits.size(), " results of all sides lie within their rounding bounds");
  if (const int64_t tf32 = std::ranges::count(audits, v1::PRECISION_TF32, &v1::Audit::precision);
      tf32 > 0) {
    absl::StrAppend(&text, "; ", tf32, " were judged as TF32");
  }
  if (const int64_t trivial = std::ranges::count_if(audits, &v1::Audit::trivial); trivial > 0) {
    absl::StrAppend(&text, "; ", trivial, " are zero, and so test little");
  }
  if (!report.comparison().inject().empty())
    text += "; what was planted is no larger than rounding";
  return text;
}

void Conclude(v1::Verdict verdict, absl::string_view reason, v1::Report& report) {
  report.set_verdict(verdict);
  report.set_reason(Printable(reason));
}

}  // namespace

void Decide(const absl::Status& interruption, v1::Report& report) {
  if (!report.findings().empty()) {
    const v1::Finding& cause = report.findings(0);
    return Conclude(v1::VERDICT_FAIL, absl::StrCat(Place(report, cause), ": ", Name(cause.kind())),
                    report);
  }
  if (!interruption.ok()) return Conclude(v1::VERDICT_INCONCLUSIVE, interruption.message(), report);

  const auto& audits = report.audits();
  const auto overflow =
      std::ranges::find(audits, v1::AUDIT_OUTCOME_OVERFLOWED, &v1::Audit::outcome);
  if (overflow != audits.end()) {
    return Conclude(
        v1::VERDICT_INCONCLUSIVE,
        absl::StrCat("the arithmetic itself overflowed, first at ", Place(report, *overflow),
                     "; no backend is to blame, and a smaller --lr may help"),
        report);
  }
  const auto unchecked = std::ranges::find_if(audits, [](const v1::Audit& audit) {
    return audit.outcome() != v1::AUDIT_OUTCOME_WITHIN_BOUND;
  });
  if (unchecked != audits.end()) {
    return Conclude(v1::VERDICT_INCONCLUSIVE,
                    absl::StrCat(Place(report, *unchecked), " could not be audited"), report);
  }
  if (audits.empty()) return Conclude(v1::VERDICT_INCONCLUSIVE, "nothing was audited", report);

  Conclude(v1::VERDICT_PASS, WhatPassed(report), report);
}

}  // namespace zooparity
