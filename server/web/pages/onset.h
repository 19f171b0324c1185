#ifndef ZOOPARITY_SERVER_WEB_PAGES_ONSET_H_
#define ZOOPARITY_SERVER_WEB_PAGES_ONSET_H_

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "zooparity/v1/service.pb.h"

// When a case went wrong. A history has the runs of one case, seed and set of sides, oldest first.

namespace zooparity {

// A figure that may drift, with the limits of the alert ZooparityDrifting.
struct DriftRule {
  const char* name;
  // It must have grown by more than `factor`, to above `floor`.
  double factor;
  double floor;
};
inline constexpr std::array kDriftRules = {DriftRule{"divergence of the logits", 4, 1e-4},
                                           DriftRule{"worst error / bound", 2, 0.75}};

// For each rule, by the side's index. A side that has no such figure is left out.
using RunFigures = std::array<std::map<int, double>, kDriftRules.size()>;
RunFigures FiguresIn(const v1::Report& report);

// A run's findings, by side, layer, phase and kind.
struct Fault {
  double relative_error = 0;
  bool is_tolerated = true;
};
using Faults = std::map<std::string, Fault>;
Faults FaultsIn(const v1::Report& report);
// Whether `other` has a fault for which `failed` failed, and no smaller. One that has grown may
// have failed for that.
bool SharesFault(const Faults& failed, const Faults& other);

// Puts runs, oldest first, in the order in which their commits first ran. A job that is retried
// then stands beside its first attempt.
void OrderByCommit(std::vector<v1::Run>& runs);
// Empty if it has no such label.
std::string CommitOf(const v1::Run& run);

// Indices into a history.
struct Onset {
  // The last run before `first` that could have shown the same, and did not.
  std::optional<int> last_good;
  int first = 0;
  // The first run afterwards that could have shown it, and did not.
  std::optional<int> end;
  // Runs between `last_good` and `first` that could not have shown it.
  int blind_runs = 0;
  // Runs before `last_good` that had the same gate.
  int earlier_runs = 0;
};

// The latest stretch of runs with this gate, which is GATE_FAILED or GATE_OVER_BUDGET. A run that
// was not checked neither begins nor ends one. A tolerated run belongs to a stretch of failures if
// it shares a fault with the last of them.
using SharesFaultWith = std::function<bool(const v1::Run& failed, const v1::Run& tolerated)>;
std::optional<Onset> OnsetOfGate(const std::vector<v1::Run>& history, v1::Gate gate,
                                 const SharesFaultWith& shares_fault);

// `values` has the figure of each run that had no finding and was checked in full. There is an
// onset if the last of them has drifted from the largest of some ten in a row before it.
std::optional<Onset> OnsetOfDrift(const std::vector<std::optional<double>>& values,
                                  const DriftRule& rule);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_ONSET_H_
