#include <xxhash.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "proto/names.h"
#include "server/fleet/parts.h"

namespace zooparity::fleet {
namespace {

using Results = std::vector<v1::HostResult>;

// All that may change the bits of a result.
std::string EnvironmentsOf(const v1::Report& report) {
  std::string text = absl::StrCat(report.fingerprint_method());
  for (const v1::Side& side : report.sides()) {
    std::map<std::string, std::string> facts(side.environment().begin(), side.environment().end());
    // Like GPUs reserve different amounts, and like builds may lie in different places.
    facts.erase("device_memory_bytes");
    facts.erase("library_file");
    absl::StrAppend(&text, "\n", absl::StrJoin(facts, ",", absl::PairFormatter("=")));
  }
  return text;
}

uint64_t FingerprintOf(const v1::Report& report) {
  std::vector<uint64_t> each;
  for (const v1::Audit& audit : report.audits()) each.push_back(audit.fingerprint());
  return XXH3_64bits(each.data(), each.size() * sizeof(uint64_t));
}

std::string FirstDifference(const v1::Report& report, const v1::Report& usual) {
  const auto own = std::ranges::mismatch(report.audits(), usual.audits(), {},
                                         &v1::Audit::fingerprint, &v1::Audit::fingerprint)
                       .in1;
  if (own == report.audits().end()) return "it ended early";
  return absl::StrCat("side ", own->side(), ", step ", own->step(), ", ", own->layer(), ", ",
                      Name(own->phase()), " ", own->tensor());
}

// A fault that most of a group have is the library's.
void JudgeGroup(const std::vector<size_t>& group, const Outcomes& outcomes, Results& results) {
  const auto count = [&](const auto& holds) {
    return static_cast<size_t>(
        std::ranges::count_if(group, [&](size_t index) { return holds(results[index]); }));
  };
  const size_t passed =
      count([](const v1::HostResult& result) { return result.verdict() == v1::VERDICT_PASS; });
  const auto usual = std::ranges::find_if(group, [&](size_t index) {
    return 2 * count([&](const v1::HostResult& other) {
             return other.fingerprint() == results[index].fingerprint();
           }) >
           group.size();
  });
  for (const size_t index : group) {
    v1::HostResult& result = results[index];
    result.set_suspect(result.verdict() == v1::VERDICT_FAIL && 2 * passed > group.size() - 1);
    if (usual != group.end() && result.fingerprint() != results[*usual].fingerprint())
      result.set_first_other_bits(
          FirstDifference(outcomes[index].report(), outcomes[*usual].report()));
  }
}

Results ResultsOf(const Outcomes& outcomes) {
  Results results;
  std::map<std::string, int> numbers;
  std::map<int, std::vector<size_t>> groups;
  for (const Outcome& outcome : outcomes) {
    v1::HostResult& result = results.emplace_back(ResultOf(outcome));
    if (result.verdict() == v1::VERDICT_INCONCLUSIVE) continue;
    result.set_group(
        numbers.emplace(EnvironmentsOf(outcome.report()), numbers.size() + 1).first->second);
    result.set_fingerprint(FingerprintOf(outcome.report()));
    groups[result.group()].push_back(results.size() - 1);
  }
  for (const auto& [number, group] : groups) JudgeGroup(group, outcomes, results);
  return results;
}

// A fault that all hosts have, and that a suite accepts, must not hide one of a single host.
void AddOtherFindings(const Outcome& outcome, v1::Report& report) {
  const auto identity = [](const v1::Finding& finding) {
    return std::tuple(finding.side(), finding.layer(), finding.phase(), finding.kind());
  };
  for (const v1::Finding& finding : outcome.report().findings()) {
    if (std::ranges::count(report.findings(), identity(finding), identity) > 0) continue;
    v1::Finding& added = *report.add_findings() = finding;
    added.set_detail(absl::StrCat("on ", outcome.host(), "; ", finding.detail()));
  }
}

std::string Headline(const Results& results) {
  const v1::HostResult& first = results[0];
  const int64_t like_it = std::ranges::count(results, first.verdict(), &v1::HostResult::verdict);
  if (first.verdict() == v1::VERDICT_PASS)
    return absl::StrCat("on each of ", results.size(), " hosts, ", first.reason());
  return absl::StrCat(
      "on ", first.host(), first.suspect() ? ", whose like pass" : "",
      like_it > 1 ? absl::StrCat(", and on ", like_it - 1, " more of ", results.size(), " hosts")
                  : "",
      ": ", first.reason());
}

}  // namespace

absl::StatusOr<v1::Report> CompareHosts(const v1::Comparison& request, Outcomes outcomes) {
  Results results = ResultsOf(outcomes);
  std::vector<size_t> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const v1::HostResult& result = results[index];
    return std::tuple(!result.suspect(), result.verdict() != v1::VERDICT_FAIL,
                      result.verdict() == v1::VERDICT_PASS);
  });
  const auto shown =
      std::ranges::find_if(order, [&](size_t index) { return outcomes[index].has_report(); });
  if (shown == order.end()) return StatusOf(outcomes[0]);

  v1::Report report = std::move(*outcomes[*shown].mutable_report());
  *report.mutable_comparison() = request;
  for (const size_t index : order) {
    if (index != *shown) AddOtherFindings(outcomes[index], report);
  }
  Results sorted;
  sorted.reserve(order.size());
  for (const size_t index : order) sorted.push_back(results[index]);
  report.set_verdict(sorted[0].verdict());
  report.set_reason(Headline(sorted));
  // The figures are those of the first.
  std::swap(sorted[0], sorted[shown - order.begin()]);
  report.mutable_hosts()->Assign(sorted.begin(), sorted.end());
  return report;
}

}  // namespace zooparity::fleet
