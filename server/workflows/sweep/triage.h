#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_TRIAGE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_TRIAGE_H_

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/workflows/sweep/attempt.h"

namespace zooparity {

// Sorts failures into bugs. A failure belongs to a known bug if it is of the same pass and the same
// implementation, in any instruction set, and has each trait that the bug was seen to need. Its
// symptom does not count: one stray write may crash, hang or give a wrong result.
class Triage {
 public:
  // Given each new bug, once it has been shrunk.
  using OnBug = std::function<void(const v1::Bug&)>;

  // `runner` and `report` must outlive it. The bugs are added to `report`.
  Triage(Runner& runner, OnBug on_bug, v1::SweepReport& report)
      : runner_(runner), on_bug_(std::move(on_bug)), report_(report) {}

  // Returns false for what seemed to hang, and passed when it was given more time.
  absl::StatusOr<bool> Add(Attempt failure);

 private:
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<Attempt> Smallest(Attempt failure) const;
  void Open(const Attempt& smallest, const std::string& side);

  Runner& runner_;
  const OnBug on_bug_;
  v1::SweepReport& report_;
  const Clock::time_point began_ = Clock::now();
  // For each of the report's bugs: its pass, backend and implementation.
  std::vector<std::string> places_;
};

// "jit_1x1" for "jit_1x1:avx2".
std::string WithoutInstructionSet(const std::string& implementation);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_TRIAGE_H_
