#ifndef ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_
#define ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/backend.h"
#include "backends/recording/recording.h"

namespace zooparity {

// Runs a program on a backend, step after step, and leaves each step in the recording.
class Executor {
 public:
  // Prepares every operation and grows `recording_fd` to hold the result. `backend` must outlive
  // the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Backend& backend, const Program& program,
                                                          int recording_fd, Recording inputs);

  const Plan& plan() const { return recording_.plan(); }

  // Steps come in order, from 0. After a failure the counter says which operation caused it.
  absl::Status RunStep(int step);

 private:
  Executor(Device& device, std::vector<Kernel> kernels, Counter counter, Recording recording,
           Recording inputs);

  absl::Status Allocate();
  absl::Status LoadInputs(int step);
  absl::Status PoisonOutputs();
  absl::Status RunOperations();
  absl::Status Announce(std::optional<int> operation);
  absl::Status CopyOut();
  absl::Status TakeFingerprint(TensorId id);

  const Program& program() const { return recording_.program(); }
  size_t BytesOf(TensorId id) const { return recording_.Buffer(id).size(); }

  Device& device_;
  const std::vector<Kernel> kernels_;
  const Counter counter_;
  const Recording recording_;
  const Recording inputs_;

  // After the mappings, which they may refer to, so that they are freed first.
  std::vector<Device::Memory> tensors_;
  std::vector<Device::Memory> saved_;
  Device::Memory scratch_;
  Device::Memory fingerprints_;
  Device::Memory exposed_counter_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_
