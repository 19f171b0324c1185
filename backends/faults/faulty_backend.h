#ifndef ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_
#define ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_

#include <vector>

#include "backends/backend.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Any backend, with faults planted in some of its kernels. They strike inside the kernel, before
// the worker takes its fingerprints, and leave no other trace: the judge has to find them.
class FaultyBackend final : public Backend {
 public:
  // `healthy` must outlive this object.
  FaultyBackend(Backend& healthy, std::vector<wire::Fault> faults)
      : healthy_(healthy), faults_(std::move(faults)) {}

  Facts Environment() const override { return healthy_.Environment(); }
  Device& device() override { return healthy_.device(); }
  absl::StatusOr<Kernel> Prepare(const Problem& problem) override;

 private:
  Backend& healthy_;
  std::vector<wire::Fault> faults_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_FAULTS_FAULTY_BACKEND_H_
