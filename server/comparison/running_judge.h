#ifndef ZOOPARITY_SERVER_COMPARISON_RUNNING_JUDGE_H_
#define ZOOPARITY_SERVER_COMPARISON_RUNNING_JUDGE_H_

#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "server/comparison/side.h"
#include "server/workers/worker_pool.h"

namespace zooparity {

// Told what is being done, and how many of its parts are. `total` is 0 where it has none.
using Announce = std::function<void(const std::string& activity, int64_t done, int64_t total)>;

// The judge of one comparison. Any failure of it is Unavailable, and ends it. One thread at a time.
class RunningJudge {
 public:
  // `pool` must outlive it.
  RunningJudge(WorkerPool& pool, std::stop_token stop, Announce announce);

  // Requests refer to `recordings` by their index.
  absl::Status Open(const Inputs& inputs, const std::vector<const RunningSide*>& recordings);
  absl::StatusOr<wire::Reply> Call(const wire::JudgeRequest& request, const std::string& activity,
                                   std::span<const int> fds = {});
  // Returns it to the pool. Without this call it is ended.
  void Finish();

 private:
  WorkerPool& pool_;
  const std::stop_token stop_;
  const Announce announce_;
  WarmProcess judge_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_RUNNING_JUDGE_H_
