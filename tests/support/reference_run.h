#ifndef ZOOPARITY_TESTS_SUPPORT_REFERENCE_RUN_H_
#define ZOOPARITY_TESTS_SUPPORT_REFERENCE_RUN_H_

#include <memory>

#include "backends/reference/reference_backend.h"
#include "backends/worker/executor.h"
#include "server/engine/sides/inputs.h"

namespace zooparity {

// The first side of a job, which must be `reference`, run inside the test's own process: so a test
// can read any tensor, and tamper with it.
class ReferenceRun {
 public:
  static absl::StatusOr<std::unique_ptr<ReferenceRun>> Start(Job job);

  // Makes the step's batch and runs it.
  absl::Status Step(int step);

  // Both may be written to.
  const Recording& inputs() const { return inputs_->recording(); }
  const Recording& recording() const { return *recording_; }

  TensorView View(const TensorKey& key) const {
    return recording().View(recording().Find(key).value());
  }
  double Loss() const { return recording().View(recording().program().loss()).Read()[0]; }

 private:
  explicit ReferenceRun(Job job) : job_(std::move(job)) {}

  const Job job_;
  reference::ReferenceBackend backend_;
  std::optional<Inputs> inputs_;
  std::unique_ptr<Executor> executor_;
  std::optional<Recording> recording_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_REFERENCE_RUN_H_
