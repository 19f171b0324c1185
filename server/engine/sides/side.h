#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_

#include <functional>
#include <optional>

#include "server/engine/sides/inputs.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// One side of a run: a worker that makes a recording, or a trace that holds one. One thread at a
// time.
class RunningSide {
 public:
  // Told how many of the step's operations have run.
  using OnProgress = std::function<void(int done, int total)>;

  virtual ~RunningSide() = default;

  // After an error of any of these the side is not alive. If it crashed or hung, TakeFinding says
  // where; any other error is no fault of the backend.
  virtual absl::Status Start() = 0;
  virtual absl::Status Prepare(const Inputs& inputs) = 0;
  virtual absl::Status RunStep(int step, const OnProgress& on_progress) = 0;
  // After each step, before its recording is read.
  virtual absl::Status Deliver() { return absl::OkStatus(); }
  // After the last step. It leaves the recording unfit to be judged.
  virtual absl::Status TimeBareStep() { return absl::OkStatus(); }
  // After a crash, for the next run.
  virtual absl::Status Restart(const Inputs& inputs) = 0;
  // There may be one more finding after it.
  virtual void Finish() = 0;

  // Once it has started: the GPU that it runs on.
  virtual std::optional<int> gpu() const { return std::nullopt; }
  virtual bool is_alive() const = 0;
  virtual std::optional<v1::Finding> TakeFinding() = 0;

  // After a step that went well: asks for it to be judged, and then adds what the judge cannot see.
  virtual void Enter(wire::JudgeRequest::Judge& request) const = 0;
  virtual void AddFaults(wire::Judgement& /*judgement*/) const {}

  // Of the latest step; 0 if it ran elsewhere.
  virtual double kernel_seconds() const { return 0; }
  // Of the latest step. The descriptor stays the same.
  virtual const Manifest& manifest() const = 0;
  virtual int fd() const = 0;

  // Its `backend`, `environment`, `step_seconds` and the like.
  virtual v1::Side Describe() const = 0;
  // Why it cannot pass, even if each of its steps does.
  virtual absl::Status Gap() const { return absl::OkStatus(); }
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_SIDE_H_
