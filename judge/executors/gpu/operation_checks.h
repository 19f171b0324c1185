#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "judge/executors/cpu/audit.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/schedule.h"
#include "judge/executors/gpu/unpacking.h"

namespace zooparity::gpu_audit {

// By operation.
using Passes = std::map<int, std::vector<audit::Assessment>>;

// Operations whose tensors are on the GPU. All that it refers to must outlive its users.
struct Subject {
  const Manifest& manifest;
  // By tensor.
  const std::vector<Unpacked>& tables;
  // Uses no screen.
  bool in_full = false;
  // The same tensors, or null if the host does not have them.
  const Recording* on_host = nullptr;
};

// An operation, and how many of its audit::MethodsOf have been tried.
struct Attempt {
  int operation;
  int tried = 0;
};

// Tests operations, each by the next of its methods that runs on a GPU.
class OperationChecks {
 public:
  struct Outcome {
    Passes passes;
    // Those that did not pass, but might by another method.
    std::vector<Attempt> undecided;
  };

  // `workspace` must outlive it.
  OperationChecks(Workspace& workspace, const Subject& subject,
                  const std::vector<Attempt>& attempts);

  absl::StatusOr<Outcome> Run() const;

 private:
  struct Planned {
    Attempt attempt;
    bool has_further_method;
    audit::Rounding rounding;
    std::vector<Check> checks;
    // By output.
    std::vector<const Hash*> digests;
  };

  void Plan(Attempt attempt);
  bool HasUsableInputs(const Operation& operation) const;
  std::optional<audit::Assessment> PassOf(const Planned& planned, const Check& check) const;
  std::optional<std::vector<audit::Assessment>> Conclude(const Planned& planned) const;

  const Subject subject_;
  // They take turns with the scratch memory.
  std::deque<Schedule> schedules_;
  std::vector<Planned> planned_;
};

// Tries all remaining methods, until each operation has passed or has none left.
absl::StatusOr<Passes> PassByAnyMethod(Workspace& workspace, const Subject& subject,
                                       std::vector<Attempt> attempts);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_
