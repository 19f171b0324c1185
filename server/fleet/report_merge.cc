#include "server/fleet/report_merge.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/fleet/parts.h"

namespace zooparity::fleet {
namespace {

bool IsLarger(double value, double than) { return !std::isnan(than) && !(value <= than); }

void AddOrMerge(const v1::Finding& finding, google::protobuf::RepeatedPtrField<v1::Finding>& list) {
  const auto identity = [](const v1::Finding& at) {
    return std::tuple(at.side(), at.step(), at.layer(), at.phase(), at.tensor(), at.kind());
  };
  if (const auto kept = std::ranges::find(list, identity(finding), identity); kept != list.end())
    return KeepWorst(finding, *kept);
  *list.Add() = finding;
}

// Returns whether it is the furthest so far for its budget and side.
bool AddOverspend(const v1::Overspend& overspend, v1::Report& whole) {
  const auto subject = [](const v1::Overspend& of) { return std::pair(of.budget(), of.side()); };
  const auto kept = std::ranges::find(*whole.mutable_overspends(), subject(overspend), subject);
  const bool is_new = kept == whole.mutable_overspends()->end();
  if (!is_new && !IsLarger(overspend.relative_l2(), kept->relative_l2())) return false;
  (is_new ? *whole.add_overspends() : *kept) = overspend;
  return true;
}

void AddNote(const std::string& note, v1::Report& whole) {
  if (std::ranges::count(whole.notes(), note) == 0) whole.add_notes(note);
}

std::string GapOf(const Outcome& part) {
  if (!part.report().gap().empty()) return part.report().gap();
  if (HasVerdict(part)) return "";
  const std::string reason = ResultOf(part).reason();
  return reason.empty() ? "there is no verdict" : reason;
}

}  // namespace

void KeepWorst(const v1::Finding& other, v1::Finding& kept) {
  if (IsLarger(other.relative_error(), kept.relative_error()))
    kept.set_relative_error(other.relative_error());
  if (IsLarger(other.ratio(), kept.ratio())) kept.set_ratio(other.ratio());
  for (const v1::Finding& consequence : other.consequences())
    AddOrMerge(consequence, *kept.mutable_consequences());
}

void AddRemarks(const std::string& place, const v1::Report& part, v1::Report& whole) {
  for (const v1::Finding& observation : part.observations())
    AddOrMerge(observation, *whole.mutable_observations());
  for (const std::string& note : part.notes()) AddNote(note, whole);
  // The report's own divergences are another part's, and do not show these.
  for (const v1::Overspend& overspend : part.overspends()) {
    if (AddOverspend(overspend, whole))
      AddNote(absl::StrCat("The budget '", overspend.budget(), "' was exceeded ", place, "."),
              whole);
  }
}

void Gaps::Add(const std::string& place, const Outcome& part, v1::Report& whole) {
  const std::string reason = GapOf(part);
  const auto& sides = part.report().sides();
  const bool says_which = std::ranges::any_of(sides, &v1::Side::incomplete);
  for (int side = 0; side < whole.sides_size(); ++side) {
    if (says_which ? side < sides.size() && sides[side].incomplete() : !reason.empty())
      whole.mutable_sides(side)->set_incomplete(true);
  }
  if (reason.empty()) return;
  auto listed = std::ranges::find_if(reasons_, [&](const auto& at) { return at.first == reason; });
  if (listed == reasons_.end()) listed = reasons_.insert(listed, {reason, {}});
  if (std::ranges::count(listed->second, place) == 0) listed->second.push_back(place);
}

std::string Gaps::ToString() const {
  // Report.hosts has them all.
  constexpr size_t kMostNamed = 12;
  std::vector<std::string> clauses;
  size_t room = kMostNamed, unnamed = 0;
  for (const auto& [reason, places] : reasons_) {
    const size_t named = std::min(places.size(), room);
    room -= named;
    unnamed += places.size() - named;
    if (named > 0)
      clauses.push_back(absl::StrJoin(places.begin(), places.begin() + named, ", ") + ": " +
                        reason);
  }
  if (unnamed > 0) clauses.push_back(absl::StrCat("and ", unnamed, " more"));
  return absl::StrJoin(clauses, "; ");
}

}  // namespace zooparity::fleet
