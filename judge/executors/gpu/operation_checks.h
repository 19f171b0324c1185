#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_

#include <map>
#include <optional>
#include <vector>

#include "judge/bounds/assess.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/recording_copy.h"

namespace zooparity::gpu_audit {

// Tests those operations of a recording whose rules run on a GPU.
class OperationChecks {
 public:
  // Both must outlive it. `in_full` leaves out what only a screen could pass.
  OperationChecks(Workspace& workspace, const RecordingCopy& copy, bool in_full);

  // Of the operations that pass.
  absl::StatusOr<std::map<int, std::vector<audit::Assessment>>> Run() const;

 private:
  struct Planned {
    int index;
    audit::Rounding rounding;
    std::vector<Check> checks;
    // By output.
    std::vector<const Hash*> digests;
    // Set for a result that is tested by its bands.
    std::optional<audit::Evidence> on_host;
  };

  void Plan(int index, bool in_full);
  static std::optional<std::vector<audit::Assessment>> Conclude(const Planned& operation);

  const RecordingCopy& copy_;
  Schedule schedule_;
  std::vector<Planned> planned_;
};

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_OPERATION_CHECKS_H_
