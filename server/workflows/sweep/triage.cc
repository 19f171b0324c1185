#include "server/workflows/sweep/triage.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/program/excerpt.h"
#include "core/program/sizes.h"
#include "server/workflows/shrink/shrink.h"
#include "server/workflows/sweep/operations.h"

namespace zooparity {
namespace {

// A kernel that seems to hang is run again, with this many times the sweep's timeout.
constexpr double kPatience = 6;
// Shrinking is limited in time, since each cut that still hangs costs a whole timeout.
constexpr std::chrono::seconds kLongestShrinking(60);

// A kernel that loses a few bits fails nearly every trial, and must not hide a worse bug of its
// own.
bool OnlyLosesBits(const Attempt& failure) {
  return failure.finding().kind() == v1::FINDING_KIND_REDUCED_PRECISION;
}

std::string PlaceOf(const Attempt& attempt) {
  const std::string& side = attempt.report.sides(0).backend();
  return absl::StrCat(SubjectOf(attempt.excerpt).opcode(), " ", side.substr(0, side.find(':')), " ",
                      WithoutInstructionSet(attempt.Implementation()),
                      OnlyLosesBits(attempt) ? " loses bits" : "");
}

void AddSide(const std::string& side, v1::Bug& bug) {
  if (std::ranges::count(bug.sides(), side) == 0) bug.add_sides(side);
}

// Whether it failed in the forward pass that prepares the backward operation under test.
bool FailedBeforeItsSubject(const Attempt& failure) {
  return failure.finding().has_operation() &&
         failure.finding().operation() + 1 < failure.excerpt.operations_size();
}

}  // namespace

std::string WithoutInstructionSet(const std::string& implementation) {
  return implementation.substr(0,
                               std::min({implementation.find(":avx"), implementation.find(":sse"),
                                         implementation.find(":sve"), implementation.find(":asimd"),
                                         implementation.find('#')}));
}

absl::StatusOr<bool> Triage::Add(Attempt failure) {
  if (FailedBeforeItsSubject(failure)) {
    v1::Comparison request = failure.report.comparison();
    request.clear_implementation();
    ASSIGN_OR_RETURN(Attempt forward,
                     Attempt::Make(runner_, request, ExcerptOf(failure.excerpt, 0).program));
    if (forward.failed()) failure = std::move(forward);
  }

  const std::string side = failure.report.sides(0).backend();
  const std::set<std::string> traits = TraitsOf(failure.excerpt);
  for (int index = 0; index < report_.bugs_size(); ++index) {
    v1::Bug& bug = *report_.mutable_bugs(index);
    if (places_[index] != PlaceOf(failure) || !std::ranges::includes(traits, bug.traits()))
      continue;
    bug.set_failures(bug.failures() + 1);
    AddSide(side, bug);
    return true;
  }

  if (failure.finding().kind() == v1::FINDING_KIND_HUNG) {
    v1::Comparison request = failure.report.comparison();
    request.set_timeout(request.timeout() * kPatience);
    ASSIGN_OR_RETURN(const Attempt patient, Attempt::Make(runner_, request, failure.excerpt));
    if (!patient.failed()) return false;
  }
  const std::chrono::duration<double> found_after = Clock::now() - began_;
  ASSIGN_OR_RETURN(const Attempt smallest, Smallest(std::move(failure)));
  Open(smallest, side);
  v1::Bug& bug = *report_.mutable_bugs()->rbegin();
  bug.set_found_after_seconds(found_after.count());
  bug.set_run_id(smallest.report.run_id());
  on_bug_(bug);
  return true;
}

absl::StatusOr<Attempt> Triage::Smallest(Attempt failure) const {
  v1::Comparison request = failure.report.comparison();
  // The library might choose another implementation for a smaller operation.
  request.set_implementation(failure.Implementation());
  request.set_list_offers(request.implementation().empty());
  const Clock::time_point until = Clock::now() + kLongestShrinking;
  const auto still_fails = [&](const absl::StatusOr<Program>& smaller) -> absl::StatusOr<bool> {
    if (!smaller.ok() || Clock::now() > until) return false;
    ASSIGN_OR_RETURN(Attempt attempt, Attempt::Make(runner_, request, *smaller));
    if (!attempt.failed() || FailedBeforeItsSubject(attempt) ||
        OnlyLosesBits(attempt) != OnlyLosesBits(failure))
      return false;
    failure = std::move(attempt);
    return true;
  };

  for (std::string before; before != DescribeOperation(failure.excerpt);) {
    before = DescribeOperation(failure.excerpt);
    bool is_plainer = false;
    for (const Program& plainer : WithPlainerWindows(failure.excerpt)) {
      ASSIGN_OR_RETURN(is_plainer, still_fails(plainer));
      if (is_plainer) break;
    }
    if (is_plainer) continue;
    const Program whole = failure.excerpt;
    const StillFails fails_if_cut = [&](const v1::Sizes& sizes) {
      return still_fails(CutTo(sizes, whole));
    };
    RETURN_IF_ERROR(Shrink(failure.report.comparison().cut(), fails_if_cut).status());
  }
  return failure;
}

void Triage::Open(const Attempt& smallest, const std::string& side) {
  const std::set<std::string> traits = TraitsOf(smallest.excerpt);
  v1::Bug bug;
  *bug.mutable_trial() = smallest.ToTrial();
  *bug.mutable_finding() = smallest.finding();
  bug.mutable_traits()->Assign(traits.begin(), traits.end());
  bug.set_failures(1);
  bug.add_sides(side);
  // An earlier bug may have been this one, with a trait that could not be taken away.
  for (int index = report_.bugs_size(); index-- > 0;) {
    const v1::Bug& earlier = report_.bugs(index);
    if (places_[index] != PlaceOf(smallest) || !std::ranges::includes(earlier.traits(), traits))
      continue;
    bug.set_failures(bug.failures() + earlier.failures());
    for (const std::string& other : earlier.sides()) AddSide(other, bug);
    report_.mutable_bugs()->DeleteSubrange(index, 1);
    places_.erase(places_.begin() + index);
  }
  *report_.add_bugs() = std::move(bug);
  places_.push_back(PlaceOf(smallest));
}

}  // namespace zooparity
