#include "server/fleet/suspicion.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace zooparity::fleet {
namespace {

// The level of the test, shared by the targets of a group that failed alone.
constexpr double kSignificance = 1e-3;
constexpr size_t kMostControls = 3;
// After so many reruns, only a target that fails over twice as often as its controls goes on.
constexpr int kTrialReruns = 8;

// Without the kind, which for one race is "wrong" in some runs and "flaky" in others.
using Place = std::tuple<int, std::string, v1::Phase>;
using Places = std::set<Place>;

struct Tally {
  int runs = 0;
  int failures = 0;
};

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

Places FaultsOf(const Outcome& run) {
  Places places;
  for (const v1::Finding& finding : run.report().findings())
    places.emplace(finding.side(), finding.layer(), finding.phase());
  return places;
}

double Choose(int from, int count) {
  double ways = 1;
  for (int index = 0; index < count; ++index) ways *= (from - index) / (index + 1.0);
  return ways;
}

// Fisher's exact test, one-sided: the chance that at least so many of the failures fall to `own`,
// if all runs fail at one rate.
double ChanceOf(Tally own, Tally controls) {
  const int failures = own.failures + controls.failures;
  double ways = 0;
  for (int share = own.failures; share <= std::min(own.runs, failures); ++share)
    ways += Choose(own.runs, share) * Choose(controls.runs, failures - share);
  return ways / Choose(own.runs + controls.runs, failures);
}

// Targets whose sides have the same environments.
class Group {
 public:
  Group(const std::vector<Trial>& trials, const std::vector<size_t>& members) : trials_(trials) {
    std::map<Place, size_t> counts;
    for (const size_t index : members) {
      for (const Place& place : FaultsOf(trials[index].runs[0])) {
        if (2 * ++counts[place] > members.size()) common_.insert(place);
      }
    }
    for (const size_t index : members)
      (FailsOddly(trials[index].runs[0]) ? alone_ : controls_).push_back(index);
    if (2 * controls_.size() < members.size()) alone_.clear();
    // A fault of a whole host may strike any of its GPUs.
    std::ranges::stable_partition(controls_, [&](size_t control) {
      return std::ranges::none_of(alone_, [&](size_t index) {
        return trials[index].target.host == trials[control].target.host;
      });
    });
    controls_.resize(std::min(controls_.size(), kMostControls));
  }

  void Weigh(std::vector<Standing>& standings) const {
    const auto can_rerun = [&](size_t index) { return HasVerdict(trials_[index].runs.back()); };
    for (const size_t index : alone_) {
      // The first runs chose the target, and so would bias the test.
      const int reruns = static_cast<int>(trials_[index].runs.size()) - 1;
      const Tally own = Count({index}, reruns), controls = Count(controls_, reruns);
      const bool stands_out = own.failures * controls.runs > 2 * controls.failures * own.runs;
      Standing& standing = standings[index];
      standing.failed_alone = true;
      standing.suspect =
          ChanceOf(own, controls) * static_cast<double>(alone_.size()) <= kSignificance;
      standing.needs_rerun = !standing.suspect &&
                             reruns < (stands_out ? kMostReruns : kTrialReruns) &&
                             can_rerun(index) && std::ranges::any_of(controls_, can_rerun);
      if (!standing.needs_rerun) continue;
      for (const size_t control : controls_) standings[control].needs_rerun = can_rerun(control);
    }
  }

 private:
  bool FailsOddly(const Outcome& run) const {
    return !std::ranges::includes(common_, FaultsOf(run));
  }

  Tally Count(const std::vector<size_t>& targets, int reruns) const {
    Tally tally;
    for (const size_t index : targets) {
      const Outcomes& runs = trials_[index].runs;
      for (int run = 1; run <= reruns && run < std::ssize(runs); ++run) {
        tally.runs += HasVerdict(runs[run]);
        tally.failures += FailsOddly(runs[run]);
      }
    }
    return tally;
  }

  const std::vector<Trial>& trials_;
  // A fault that most of the group have is the library's.
  Places common_;
  std::vector<size_t> alone_;
  std::vector<size_t> controls_;
};

}  // namespace

std::vector<Standing> Weigh(const std::vector<Trial>& trials) {
  std::vector<Standing> standings(trials.size());
  std::map<std::string, int> numbers;
  std::map<int, std::vector<size_t>> groups;
  for (size_t index = 0; index < trials.size(); ++index) {
    const Outcome& first = trials[index].runs[0];
    if (!HasVerdict(first)) continue;
    standings[index].group =
        numbers.emplace(EnvironmentsOf(first.report()), numbers.size() + 1).first->second;
    groups[standings[index].group].push_back(index);
  }
  for (const auto& [number, members] : groups) Group(trials, members).Weigh(standings);
  return standings;
}

}  // namespace zooparity::fleet
