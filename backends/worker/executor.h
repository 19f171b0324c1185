#ifndef ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_
#define ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "backends/backend.h"
#include "backends/worker/guarded_memory.h"
#include "core/recording/recording.h"

namespace zooparity {

// Runs a program on a backend, step after step, and leaves each window in the recording.
class Executor {
 public:
  struct Options {
    // For tensors that the program is given. The rest are row-major.
    std::map<TensorId, Layout> layouts;
    bool stress = false;
    // As in Problem, for the last operation.
    std::string implementation;
    bool list_offers = false;
    Schedule schedule;
  };

  // Prepares every operation and grows `recording_fd` to hold the result. `backend` must outlive
  // the executor.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Backend& backend, const Program& program,
                                                          int recording_fd, Recording inputs,
                                                          const Options& options);

  const Plan& plan() const { return plan_; }

  // Steps come in order, and step 0 starts a run afresh.
  absl::Status BeginStep(int step);
  // Runs the operations from `first` up to `end`, which must be a window of the schedule. After a
  // failure the counter says which one caused it. Returns the seconds that each one's kernel took.
  absl::StatusOr<std::vector<double>> RunWindow(int first, int end);
  // Copies that window into the recording, unless it ran there.
  absl::Status Deliver();

  // Runs the last step's kernels again with nothing between them, and returns the seconds that they
  // took. The recording is not to be judged afterwards.
  absl::StatusOr<double> RunBareStep();

 private:
  Executor(Device& device, std::vector<Kernel> kernels, Counter counter, Recording recording,
           Recording inputs, bool stress);

  absl::Status MirrorRecording();
  absl::Status Allocate();
  absl::Status LoadInputs(int step);
  absl::Status PoisonOutputs(int first, int end);
  absl::Status RunOperations(int first, int end);
  // A buffer that an operation may write to, and where its overruns are counted.
  using Watched = std::vector<std::pair<GuardedBuffer, Overrun*>>;
  Kernel::Buffers BuffersOf(int index, Watched& written) const;
  absl::Status RunOperation(int index);
  absl::Status Announce(std::optional<int> operation);
  absl::Status DeliverTensor(TensorId id);
  absl::Status TakeFingerprint(TensorId id);

  const Program& program() const { return recording_.program(); }
  GuardedBuffer BufferOf(TensorId id) const {
    return tensors_[id].Place(recording_.Buffer(id).size());
  }
  // Where the device keeps something that lies in `mirrored_`.
  template <typename Entry>
  Entry* OnDevice(Entry& entry) const;

  Device& device_;
  const std::vector<Kernel> kernels_;
  const Counter counter_;
  const Recording recording_;
  const Recording inputs_;
  const bool stress_;
  Plan plan_;
  // The operations that RunWindow was last given.
  std::pair<int, int> window_;

  // After the mappings, which they may refer to, so that they are freed first.
  Device::Memory pinned_;
  std::vector<GuardedMemory> tensors_;
  // Each operation's first workspace lies in the first of these, and so on.
  std::vector<GuardedMemory> workspaces_;
  // By operation.
  std::map<int, GuardedMemory> saved_;
  // Of `mirrored_`, which begins with the trail.
  Device::Memory mirror_;
  std::span<std::byte> mirrored_;
  Device::Memory exposed_counter_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_WORKER_EXECUTOR_H_
