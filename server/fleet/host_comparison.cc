#include <xxhash.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/fleet/parts.h"
#include "server/fleet/report_merge.h"
#include "server/fleet/suspicion.h"

namespace zooparity::fleet {
namespace {

using Results = std::vector<v1::HostResult>;

bool HasFailed(const Outcome& run) { return run.report().verdict() == v1::VERDICT_FAIL; }

std::string PlaceOf(const Trial& trial) { return "on " + trial.target.ToString(); }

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

v1::HostResult ResultOf(const Trial& trial, const Standing& standing) {
  const auto failed = std::ranges::find_if(trial.runs, HasFailed);
  v1::HostResult result = fleet::ResultOf(failed == trial.runs.end() ? trial.runs[0] : *failed);
  result.set_host(trial.target.host);
  if (trial.target.gpu) result.set_gpu(*trial.target.gpu);
  result.set_runs(static_cast<int>(std::ranges::count_if(trial.runs, HasVerdict)));
  result.set_failures(static_cast<int>(std::ranges::count_if(trial.runs, HasFailed)));
  result.set_group(standing.group);
  result.set_suspect(standing.suspect);
  if (standing.group > 0) result.set_fingerprint(FingerprintOf(trial.runs[0].report()));
  return result;
}

void NameOtherBits(const std::vector<Trial>& trials, Results& results) {
  std::map<int, size_t> sizes;
  std::map<std::pair<int, uint64_t>, size_t> counts;
  // By group: a report with the bits that most of it have.
  std::map<int, size_t> usual;
  for (const v1::HostResult& result : results) ++sizes[result.group()];
  for (size_t index = 0; index < results.size(); ++index) {
    const int group = results[index].group();
    if (2 * ++counts[{group, results[index].fingerprint()}] > sizes[group]) usual[group] = index;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const auto found = usual.find(results[index].group());
    if (found != usual.end() &&
        results[index].fingerprint() != results[found->second].fingerprint()) {
      results[index].set_first_other_bits(
          FirstDifference(trials[index].runs[0].report(), trials[found->second].runs[0].report()));
    }
  }
}

// A fault that all hosts have, and that a suite accepts, must not hide another or a larger one of a
// single host.
void AddFindings(const std::string& place, const v1::Report& part, v1::Report& report) {
  const auto identity = [](const v1::Finding& finding) {
    return std::tuple(finding.side(), finding.layer(), finding.phase(), finding.kind(),
                      finding.has_other_side() ? finding.other_side() : -1);
  };
  for (v1::Finding finding : part.findings()) {
    finding.set_detail(absl::StrCat(place, "; ", finding.detail()));
    const auto kept = std::ranges::find(*report.mutable_findings(), identity(finding), identity);
    if (kept == report.mutable_findings()->end()) {
      *report.add_findings() = std::move(finding);
      continue;
    }
    // Its detail and its reproducer should be those of the fault that the figures describe.
    if (finding.relative_error() > 2 * kept->relative_error()) kept->Swap(&finding);
    KeepWorst(finding, *kept);
  }
}

// "8 hosts", or "16 GPUs of 2 hosts".
std::string CountOf(const Results& results) {
  std::set<std::string> hosts;
  for (const v1::HostResult& result : results) hosts.insert(result.host());
  const std::string count = absl::StrCat(hosts.size(), hosts.size() == 1 ? " host" : " hosts");
  return hosts.size() == results.size() ? count : absl::StrCat(results.size(), " GPUs of ", count);
}

// For a run that passed or failed. `first` is the result that matters most.
std::string Headline(const std::string& place, const v1::HostResult& first,
                     const Results& results) {
  if (first.verdict() == v1::VERDICT_PASS)
    return absl::StrCat("on each of ", CountOf(results), ", ", first.reason());
  const int64_t failed = std::ranges::count(results, v1::VERDICT_FAIL, &v1::HostResult::verdict);
  return absl::StrCat(
      place, first.suspect() ? ", whose like pass" : "",
      failed > 1 ? absl::StrCat(", and on ", failed - 1, " more of ", CountOf(results)) : "", ": ",
      first.reason());
}

std::string NoteOnAcquittal(const Trial& trial, const v1::HostResult& result,
                            const Standing& standing) {
  const bool was_cut_short = standing.needs_rerun || !HasVerdict(trial.runs.back());
  return absl::StrCat(trial.target.ToString(), " failed in ", result.failures(), " of ",
                      result.runs(), result.runs() == 1 ? " run" : " runs",
                      was_cut_short ? ", and its reruns were cut short" : "",
                      ". That does not set it apart from its like, so it is not suspect.");
}

}  // namespace

absl::StatusOr<v1::Report> CompareHosts(const v1::Comparison& request,
                                        const std::vector<Trial>& trials) {
  const std::vector<Standing> standings = Weigh(trials);
  Results results(trials.size());
  for (size_t index = 0; index < trials.size(); ++index)
    results[index] = ResultOf(trials[index], standings[index]);
  NameOtherBits(trials, results);

  std::vector<size_t> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) {
    const v1::HostResult& result = results[index];
    return std::tuple(!result.suspect(), !HasFailed(trials[index].runs[0]),
                      result.verdict() != v1::VERDICT_FAIL, result.verdict() == v1::VERDICT_PASS);
  });
  const size_t worst = order[0];
  // The figures are those of the first.
  const auto shown =
      std::ranges::find_if(order, [&](size_t index) { return trials[index].runs[0].has_report(); });
  v1::Report report;
  if (shown != order.end()) {
    std::rotate(order.begin(), shown, shown + 1);
    report = trials[order[0]].runs[0].report();
  }

  Gaps gaps;
  for (const size_t index : order) {
    const Trial& trial = trials[index];
    for (const Outcome& run : trial.runs) {
      const bool is_first = &run == trial.runs.data();
      // Nobody asked for a rerun, so one that has no verdict leaves no gap.
      if (is_first || HasFailed(run)) gaps.Add(PlaceOf(trial), run, report);
      if (is_first && index == order[0]) continue;
      AddFindings(PlaceOf(trial), run.report(), report);
      AddRemarks(PlaceOf(trial), run.report(), report);
    }
    if (standings[index].failed_alone && !standings[index].suspect)
      report.add_notes(NoteOnAcquittal(trial, results[index], standings[index]));
    *report.add_hosts() = results[index];
  }
  if (shown == order.end())
    return absl::Status(StatusOf(trials[worst].runs[0]).code(), gaps.ToString());

  *report.mutable_comparison() = request;
  report.set_gap(gaps.ToString());
  const bool is_decided = results[worst].verdict() == v1::VERDICT_FAIL || report.gap().empty();
  report.set_verdict(is_decided ? results[worst].verdict() : v1::VERDICT_INCONCLUSIVE);
  report.set_reason(is_decided ? Headline(PlaceOf(trials[worst]), results[worst], results)
                               : report.gap());
  return report;
}

}  // namespace zooparity::fleet
