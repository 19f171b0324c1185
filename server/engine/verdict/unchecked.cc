#include "server/engine/verdict/unchecked.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/engine/verdict/known_faults.h"

namespace zooparity {
namespace {

// A report has them all.
constexpr int kMostModulesNamed = 4;

bool MatchesAny(const v1::Comparison& request, const std::string& name) {
  return std::ranges::any_of(request.unchecked(),
                             [&](const std::string& pattern) { return Matches(pattern, name); });
}

// An implementation is NAMESPACE::OPERATOR:KERNEL, and only the operator need be there.
std::vector<std::string> NamesOfOperator(const v1::Audit& audit) {
  const std::string& whole = audit.implementation();
  const size_t colons = whole.find("::"), start = colons == std::string::npos ? 0 : colons + 2;
  const std::string space = whole.substr(0, start),
                    name = whole.substr(start, whole.find(':', start) - start);
  return {audit.op(), space + audit.op(), name, space + name, whole};
}

void Merge(v1::Coverage step, v1::Coverage& whole) {
  std::map<std::string, v1::Coverage::Unchecked*> known;
  for (v1::Coverage::Unchecked& each : *whole.mutable_unchecked()) known[each.op()] = &each;
  for (const v1::Coverage::Unchecked& each : step.unchecked()) {
    if (!known.contains(each.op())) {
      *whole.add_unchecked() = each;
    } else if (known[each.op()]->listed() && !each.listed()) {
      *known[each.op()] = each;
    }
  }
  if (step.arithmetic_share() >= whole.arithmetic_share()) return;
  step.mutable_unchecked()->Swap(whole.mutable_unchecked());
  whole = std::move(step);
}

}  // namespace

bool IsListed(const v1::Comparison& request, const std::string& layer) {
  for (size_t end = layer.find('.'); end != std::string::npos; end = layer.find('.', end + 1)) {
    if (MatchesAny(request, layer.substr(0, end))) return true;
  }
  return MatchesAny(request, layer);
}

bool IsListed(const v1::Comparison& request, const v1::Audit& audit) {
  return IsListed(request, audit.layer()) ||
         std::ranges::any_of(NamesOfOperator(audit),
                             [&](const std::string& name) { return MatchesAny(request, name); });
}

void BookCoverage(const wire::Judgement& judgement, v1::Report& report) {
  // By side and family: the first that is not listed.
  std::map<std::pair<int, std::string>, const v1::Audit*> unlisted;
  for (const v1::Audit& audit : judgement.audits()) {
    if (audit.has_no_rule() && !IsListed(report.comparison(), audit))
      unlisted.try_emplace({audit.side(), audit.op()}, &audit);
  }
  for (const auto& [index, judged] : judgement.coverages()) {
    v1::Coverage step = judged;
    for (v1::Coverage::Unchecked& each : *step.mutable_unchecked()) {
      const auto found = unlisted.find({index, each.op()});
      each.set_listed(found == unlisted.end());
      if (each.listed()) continue;
      each.set_first_layer(found->second->layer());
      each.set_reason(found->second->unchecked_reason());
    }
    v1::Side& side = *report.mutable_sides(index);
    if (side.has_coverage()) {
      Merge(std::move(step), *side.mutable_coverage());
    } else {
      *side.mutable_coverage() = std::move(step);
    }
  }
}

void MarkListedReruns(const v1::Comparison& request, v1::Side& side) {
  for (v1::Rerun& rerun : *side.mutable_reruns())
    rerun.set_listed(rerun.likeness() == v1::LIKENESS_UNSPECIFIED &&
                     IsListed(request, rerun.layer()));
}

absl::Status CheckAllListed(const std::string& label, const v1::Side& side) {
  std::vector<std::string> operators, explained, modules, names;
  for (const v1::Coverage::Unchecked& each : side.coverage().unchecked()) {
    if (each.listed()) continue;
    const std::string place = absl::StrCat(each.op(), " (in ", each.first_layer(), ")");
    if (each.reason().empty()) {
      operators.push_back(place);
    } else {
      explained.push_back(absl::StrCat(place, " is unchecked, because ", each.reason()));
    }
    names.push_back(each.op());
  }
  std::set<std::string> layers;
  for (const v1::Rerun& rerun : side.reruns()) {
    if (rerun.likeness() != v1::LIKENESS_UNSPECIFIED || rerun.listed()) continue;
    if (!layers.insert(rerun.layer()).second || layers.size() > kMostModulesNamed) continue;
    modules.push_back(absl::StrCat(rerun.layer(), " (", rerun.reason(), ")"));
    names.push_back(rerun.layer());
  }
  if (names.empty()) return absl::OkStatus();

  std::vector<std::string> clauses = std::move(explained);
  if (!operators.empty()) clauses.push_back("no rule checks " + absl::StrJoin(operators, ", "));
  if (const size_t more = layers.size() - modules.size(); !modules.empty()) {
    clauses.push_back(absl::StrCat(
        layers.size() == 1 ? "the module " : "the modules ", absl::StrJoin(modules, ", "),
        more > 0 ? absl::StrCat(" and ", more, " more") : "", " could not be compared"));
  }
  return absl::UnknownError(
      absl::StrCat("on ", label, ", ", absl::StrJoin(clauses, ", and "),
                   "; to allow that, give --unchecked '", absl::StrJoin(names, "' --unchecked '"),
                   "', or in Python unchecked=[\"", absl::StrJoin(names, "\", \""), "\"]"));
}

std::vector<std::string> ListedNames(const v1::Report& report) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  const auto add = [&](const std::string& name) {
    if (seen.insert(name).second) names.push_back(name);
  };
  for (const v1::Side& side : report.sides()) {
    for (const v1::Coverage::Unchecked& each : side.coverage().unchecked()) {
      if (each.listed()) add(each.op());
    }
    for (const v1::Rerun& rerun : side.reruns()) {
      if (rerun.listed()) add("the module " + rerun.layer());
    }
  }
  return names;
}

}  // namespace zooparity
