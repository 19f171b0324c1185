#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_RUNNING_JUDGE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_RUNNING_JUDGE_H_

#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "server/engine/sides/side.h"
#include "server/engine/workers/worker_pool.h"

namespace zooparity {

// Told what is being done, and how many of its parts are. `total` is 0 where it has none.
using Announce = std::function<void(const std::string& activity, int64_t done, int64_t total)>;

// The judge of one comparison. Any failure of it is Unavailable, and ends it. One thread at a time.
class RunningJudge {
 public:
  // `job`, `pool` and `report`, which gets its notes, must outlive it.
  RunningJudge(const Job& job, WorkerPool& pool, std::stop_token stop, Announce announce,
               v1::Report& report);

  // It announces nothing. `gpu` is that of the first side that has one.
  absl::Status Start(std::optional<int> gpu);

  // Requests refer to `recordings` by their index.
  absl::Status Open(const Inputs& inputs, const std::vector<const RunningSide*>& recordings);
  absl::StatusOr<wire::Reply> Call(const wire::JudgeRequest& request, const std::string& activity,
                                   std::span<const int> fds = {});
  // Has its GPU, if it uses one, look at those windows ahead of the call that judges them. It
  // announces nothing, and a failure shows in that call.
  void Preview(const wire::JudgeRequest::Judge& windows);
  bool uses_gpu() const { return gpu_ == Gpu::kInUse; }
  // Returns it to the pool. Without this call it is ended.
  void Finish();

 private:
  absl::StatusOr<wire::Reply> Ask(
      const wire::JudgeRequest& request,
      const std::function<void(const v1::Progress&)>& on_progress = nullptr,
      std::span<const int> fds = {});

  const Job& job_;
  WorkerPool& pool_;
  const std::stop_token stop_;
  const Announce announce_;
  v1::Report& report_;
  WarmProcess judge_;
  absl::Status failure_ = absl::UnavailableError("the judge is not running");
  enum class Gpu { kUnused, kInUse, kFailed } gpu_ = Gpu::kUnused;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_RUNNING_JUDGE_H_
