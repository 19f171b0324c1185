#include "server/engine/verdict/verdict.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/unchecked.h"

namespace zooparity {
namespace {

// Null unless the report is of one step out of a long run.
const v1::Side* SampledSide(const v1::Report& report) {
  const auto sampled = std::ranges::find_if(report.sides(), &v1::Side::has_sample);
  return sampled == report.sides().end() ? nullptr : &*sampled;
}

// "step 0, stem.conv, forward". A sampled step has its number in the whole run.
template <typename Message>
std::string PlaceInRun(const v1::Report& report, uint64_t seed, const Message& message) {
  const v1::Side* const sampled = SampledSide(report);
  std::string place =
      absl::StrCat(report.comparison().seeds() > 1 ? absl::StrCat("seed ", seed, ", ") : "",
                   "step ", message.step() + (sampled == nullptr ? 0 : sampled->sample().step()));
  if (!message.layer().empty())
    absl::StrAppend(&place, ", ", message.layer(), ", ", Name(message.phase()));
  return place;
}

template <typename Message>
std::string Place(const v1::Report& report, uint64_t seed, const Message& message) {
  return absl::StrCat(SideName(report, message.side()), ", ", PlaceInRun(report, seed, message));
}

std::string WhatFailed(const v1::Report& report) {
  const v1::Finding& cause = report.findings(0);
  if (cause.has_other_side()) {
    return absl::StrCat(SideName(report, std::min(cause.side(), cause.other_side())), " and ",
                        SideName(report, std::max(cause.side(), cause.other_side())), " differ at ",
                        PlaceInRun(report, cause.seed(), cause),
                        "; nothing shows which is at fault, so neither is blamed");
  }
  const v1::Frequency& frequency = report.sides(cause.side()).repeatability().frequency();
  return absl::StrCat(Place(report, cause.seed(), cause), ": ", Name(cause.kind()),
                      frequency.runs() > 1 ? "; the side failed in " + Describe(frequency) : "");
}

std::string WhatIsRuledOut(const v1::Report& report) {
  // The last side completes a run last.
  const v1::Frequency& frequency = report.sides().rbegin()->repeatability().frequency();
  if (frequency.runs() < 2) return "";
  return absl::StrCat("; no fault in ", frequency.runs(), " runs, which rules out a rate above ",
                      Percent(frequency.high()));
}

double LeastShareAudited(const v1::Report& report) {
  double least = 1;
  for (const v1::Side& side : report.sides())
    least = std::min(least, side.coverage().arithmetic_share());
  return least;
}

std::string WhatWasCovered(const v1::Report& report) {
  const int64_t all = report.audits_size(),
                unchecked = std::ranges::count_if(report.audits(), &v1::Audit::has_no_rule),
                within = all - unchecked -
                         std::ranges::count_if(report.audits(), &v1::Audit::rounded_early);
  const std::vector<std::string> listed = ListedNames(report);
  if (!listed.empty()) {
    return absl::StrCat(within, " results lie within their rounding bounds; at least ",
                        PercentRoundedDown(LeastShareAudited(report)),
                        " of each side's arithmetic was audited; these are unchecked, as asked: ",
                        absl::StrJoin(listed, ", "));
  }
  if (within < all)
    return absl::StrCat(within, " of ", all, " results lie within their rounding bounds");
  if (all == 1) return "the result lies within its rounding bound";
  return absl::StrCat("all ", all, " results of all sides lie within their rounding bounds");
}

std::string WhatPassed(const v1::Report& report) {
  const auto& audits = report.audits();
  std::string text = WhatWasCovered(report);
  if (const int observed = report.observations_size(); observed > 0) {
    absl::StrAppend(&text, "; ", observed, observed == 1 ? " observation" : " observations",
                    " of a 16-bit sum that was rounded early");
  }
  if (const int64_t tf32 = std::ranges::count(audits, v1::PRECISION_TF32, &v1::Audit::precision);
      tf32 > 0) {
    absl::StrAppend(&text, "; ", tf32, " were judged as TF32");
  }
  if (const int64_t witnessed = std::ranges::count_if(audits,
                                                      [](const v1::Audit& audit) {
                                                        return audit.basis() == v1::BASIS_WITNESS &&
                                                               !audit.has_no_rule();
                                                      });
      witnessed > 0) {
    absl::StrAppend(&text, "; ", witnessed, witnessed == 1 ? " was" : " were",
                    " judged by a witness");
  }
  if (const int64_t trivial = std::ranges::count_if(audits, &v1::Audit::trivial); trivial > 0) {
    absl::StrAppend(
        &text, "; ", trivial,
        trivial == 1 ? " is zero, and so tests little" : " are zero, and so test little");
  }
  text += WhatIsRuledOut(report);
  // Only a comparison of our own sides has a mode.
  if (report.comparison().mode() != v1::MODE_UNSPECIFIED)
    text += "; this tested the libraries, and no framework";
  if (!report.comparison().inject().empty())
    text += "; what was planted did not strike, or did no more harm than rounding";
  return text;
}

std::string WhatWasSampled(const v1::Report& report) {
  const v1::Side* const sampled = SampledSide(report);
  if (sampled == nullptr) return "";
  const auto every = sampled->sample().every();
  return absl::StrCat("only step ", sampled->sample().step(), " of the run",
                      every > 1 ? absl::StrCat(", a sample of one in ", every) : "", ": ");
}

void Conclude(v1::Verdict verdict, absl::string_view reason, v1::Report& report) {
  report.set_verdict(verdict);
  report.set_reason(Printable(absl::StrCat(WhatWasSampled(report), reason)));
}

}  // namespace

std::string SideName(const v1::Report& report, int side) {
  return absl::StrCat("side ", side, " (", report.sides(side).backend(), ")");
}

bool AllowsAPass(const v1::Comparison& request, const v1::Audit& audit) {
  return audit.outcome() == v1::AUDIT_OUTCOME_WITHIN_BOUND ||
         (audit.has_no_rule() && IsListed(request, audit));
}

bool Involves(const v1::Finding& finding, int side) {
  return finding.side() == side || (finding.has_other_side() && finding.other_side() == side);
}

bool FoundAFault(const v1::Audit& audit) {
  return audit.outcome() == v1::AUDIT_OUTCOME_BEYOND_BOUND ||
         audit.outcome() == v1::AUDIT_OUTCOME_NON_FINITE;
}

int StepsOf(const v1::Report& report, int side) {
  const auto last =
      std::ranges::find(report.audits().rbegin(), report.audits().rend(), side, &v1::Audit::side);
  return last == report.audits().rend() ? 0 : last->step() + 1;
}

std::string PercentRoundedDown(double share) {
  return absl::StrFormat("%g%%", std::floor(share * 1000) / 10);
}

absl::Status CheckAllAudited(const v1::Report& report, uint64_t seed,
                             const google::protobuf::RepeatedPtrField<v1::Audit>& audits) {
  const auto overflow =
      std::ranges::find(audits, v1::AUDIT_OUTCOME_OVERFLOWED, &v1::Audit::outcome);
  if (overflow != audits.end()) {
    const bool is_before_training =
        report.comparison().mode() == v1::MODE_INFERENCE ||
        (overflow->step() == 0 && overflow->phase() == v1::PHASE_FORWARD);
    return absl::OutOfRangeError(absl::StrCat(
        "the arithmetic itself overflowed, first at ", Place(report, seed, *overflow),
        "; no backend is to blame",
        is_before_training                           ? ""
        : overflow->precision() == v1::PRECISION_F16 ? ", and a smaller loss_scale or --lr may help"
        : report.comparison().has_lr()               ? ", and a smaller --lr may help"
                                                     : ""));
  }
  const auto unchecked = std::ranges::find_if_not(audits, [&](const v1::Audit& audit) {
    return audit.outcome() == v1::AUDIT_OUTCOME_WITHIN_BOUND || FoundAFault(audit) ||
           audit.has_no_rule();
  });
  if (unchecked == audits.end()) return absl::OkStatus();
  return absl::UnknownError(
      absl::StrCat(Place(report, seed, *unchecked), " could not be audited",
                   unchecked->outcome() == v1::AUDIT_OUTCOME_UNCHECKED
                       ? ", as happens where an input or the exact result is NaN or infinite"
                       : ""));
}

absl::Status NotCheckedInFull(const v1::Report& report, int side, const std::string& gap) {
  return absl::UnknownError(
      absl::StrCat(SideName(report, side), " was not checked in full: ", gap));
}

absl::Status CheckSideCanPass(const v1::Report& report, int index) {
  const v1::Side& side = report.sides(index);
  const std::string name = SideName(report, index);
  if (side.unrecorded().likeness() == v1::LIKENESS_DIFFERENT) {
    return absl::UnknownError(absl::StrFormat(
        "without recording, the result of %s is another (by %.2g), so the recording may hide a "
        "fault",
        name, side.unrecorded().relative_l2()));
  }
  RETURN_IF_ERROR(CheckAllListed(name, side));
  if (side.has_coverage() && side.coverage().audited_operations() == 0)
    return absl::UnknownError("nothing was audited in a step of " + name);
  return absl::OkStatus();
}

double RatioOf(const v1::Audit& audit) {
  return audit.outcome() == v1::AUDIT_OUTCOME_NON_FINITE ? INFINITY : audit.ratio();
}

std::string WhatWasSeen(const v1::Report& report) {
  return report.findings().empty() ? WhatIsRuledOut(report)
                                   : "; it had found " + WhatFailed(report);
}

bool FindsWhatWasPlanted(const v1::Report& report) {
  if (report.findings().empty() || report.injections().empty()) return false;
  const auto place = [](const auto& at) { return std::tuple(at.side(), at.layer(), at.phase()); };
  return place(report.findings(0)) == place(report.injections(0));
}

void Decide(const absl::Status& gap, v1::Report& report) {
  if (!report.findings().empty()) return Conclude(v1::VERDICT_FAIL, WhatFailed(report), report);
  if (!gap.ok()) return Conclude(v1::VERDICT_INCONCLUSIVE, gap.message(), report);
  if (report.audits().empty())
    return Conclude(v1::VERDICT_INCONCLUSIVE, "nothing was audited", report);
  Conclude(v1::VERDICT_PASS, WhatPassed(report), report);
}

}  // namespace zooparity
