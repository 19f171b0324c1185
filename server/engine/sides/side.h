#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/engine/sides/inputs.h"
#include "server/engine/workers/worker_pool.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// One side of a comparison: a stream of windows, each with some operations of a step and their
// tensors. Whether they are computed now or read from a file shows only in the data that it
// returns. One thread at a time.
class RunningSide {
 public:
  // Told how many of the step's operations have run.
  using OnProgress = std::function<void(int done, int total)>;

  // Where the time of the latest window went.
  struct Cost {
    double kernel_seconds;
    // What the rest of it was spent on.
    const char* overhead;
  };

  virtual ~RunningSide() = default;

  // After an error of any of these the side is not alive. If it crashed or hung, TakeFinding says
  // where. InvalidArgument blames the user's data, and any other error is no fault of the side.
  virtual absl::Status Start() = 0;
  virtual absl::Status Prepare(const Inputs& /*inputs*/) { return absl::OkStatus(); }
  // Makes the next window of that step. Once a step has ended, step 0 begins another run.
  virtual absl::Status RunWindow(int step, const OnProgress& on_progress) = 0;
  // Brings the window's tensors into the recording.
  virtual absl::Status Deliver() { return absl::OkStatus(); }
  // After the last step. It leaves the recording unfit to be judged.
  virtual absl::Status TimeBareStep() { return absl::OkStatus(); }
  // After a crash, for the next run.
  virtual absl::Status Restart(const Inputs& inputs) = 0;
  // There may be one more finding after it.
  virtual void Finish() = 0;

  // It lacks only its companions. After a death it has what the side got through, if
  // that was not lost with it. A side that has no further run gives none.
  virtual std::optional<wire::Window> LatestWindow() const = 0;
  virtual Cost cost() const = 0;
  virtual bool is_alive() const = 0;
  virtual std::optional<v1::Finding> TakeFinding() = 0;
  // Once it has started: the GPU that it runs on.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  // All the memory of that GPU.
  virtual std::optional<int64_t> gpu_bytes() const { return std::nullopt; }
  // Before Prepare: takes this schedule in place of the job's.
  virtual void Reschedule(const Schedule& /*schedule*/) {}

  // The recording of the latest step. The descriptor stays the same.
  virtual const Manifest& manifest() const = 0;
  virtual int fd() const = 0;

  // What it says of its work: its settings, the comparison that it was part of, its notes and gaps.
  virtual const TraceSummary& summary() const = 0;
  // The program of a step of its first run; none if it does not complete that step.
  virtual absl::StatusOr<std::optional<Program>> ProgramOf(int step) const = 0;
  // A recording with the tensors that a step of one of its runs is given, if they are known before
  // it runs. `inputs` must hold those of step 0.
  virtual absl::StatusOr<std::optional<Recording>> GivenIn(int run, int step,
                                                           const Inputs& inputs) const = 0;
  // Its `backend`, `environment`, `step_seconds` and the like.
  virtual v1::Side Describe() const = 0;
};

using Sides = std::vector<std::unique_ptr<RunningSide>>;

// `job` and `pool` must outlive them.
Sides MakeSides(const Job& job, WorkerPool& pool, const std::stop_token& stop);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_
