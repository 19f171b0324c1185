#ifndef ZOOPARITY_JUDGE_TRIAL_DIFFERENCES_H_
#define ZOOPARITY_JUDGE_TRIAL_DIFFERENCES_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "judge/executors/cpu/task_pool.h"
#include "zooparity/trace.pb.h"

namespace zooparity {

// Two results may be this many times as far apart as a perturbation moves either.
inline constexpr double kTrialMargin = 4;

// How one result differs between two runs of a trial. Where a run lacks it, it counts as zero.
struct TrialDifference {
  const TrialRun::Result& either() const { return a != nullptr ? *a : *b; }

  // Each is null if that run lacks it.
  const TrialRun::Result* a = nullptr;
  const TrialRun::Result* b = nullptr;
  bool has_two_shapes = false;

  // L2 norms: of the difference, of the finite elements of each run, and of the spread. An
  // element's spread is the most that it moved in either run, and at least the perturbation times
  // its size.
  double apart = 0;
  double size_a = 0;
  double size_b = 0;
  double spread = 0;
  // The difference as a share of what is allowed: by the perturbation's size alone, and with the
  // measured movements. Empty if the result is noise, and so shows nothing.
  std::optional<double> plain_share;
  std::optional<double> share;

  bool a_has_nan = false;
  bool b_has_nan = false;
  // The inner products of each run's values with b - a.
  double a_along_difference = 0;
  double b_along_difference = 0;
};

// Lists the results of both runs in their order, and adds the tasks that measure them. The shares
// need a median, and are worked out only if they are wanted. The arguments must outlive the tasks.
void MeasureDifferences(const TrialRun& a, const TrialRun& b, double perturbation,
                        bool wants_shares, std::span<const std::byte> recording,
                        std::vector<TrialDifference>& differences, std::vector<Task>& tasks);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_TRIAL_DIFFERENCES_H_
