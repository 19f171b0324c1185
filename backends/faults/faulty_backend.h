#ifndef ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_
#define ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_

#include <map>
#include <utility>
#include <vector>

#include "backends/backend.h"
#include "backends/faults/fault_kind.h"
#include "core/program/program.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Any backend, with faults planted in some of its kernels. They strike inside the kernel, before
// the worker takes its fingerprints, and leave no other trace: the judge has to find them.
class FaultyBackend final : public Backend {
 public:
  // `healthy` must outlive this object, and this object its kernels.
  FaultyBackend(Backend& healthy, std::vector<wire::Fault> faults)
      : healthy_(healthy), faults_(std::move(faults)) {}

  void set_step(int step) { step_ = step; }

  Facts Environment() const override { return healthy_.Environment(); }
  Device& device() override { return healthy_.device(); }
  absl::StatusOr<Kernel> Prepare(const Problem& problem) override;

 private:
  absl::Status Plant(const wire::Fault& fault, const Problem& problem, Kernel& kernel);
  void PlantInConsumer(const Problem& problem, int input, Kernel& kernel);

  Backend& healthy_;
  const std::vector<wire::Fault> faults_;
  // For each tensor whose fault goes on in its consumers: the kind, if it struck in this step.
  std::map<TensorId, const FaultKind*> struck_;
  int step_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_
