#ifndef ZOOPARITY_SERVER_FLEET_AGENT_H_
#define ZOOPARITY_SERVER_FLEET_AGENT_H_

#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "server/fleet/agent_slot.h"
#include "server/fleet/nats.h"
#include "server/fleet/survey.h"
#include "server/fleet/work_queue.h"
#include "server/runs/state_folder.h"

namespace zooparity::fleet {

// One host of a fleet. It takes the tasks that it can serve, one for each slot, and keeps nothing
// but a cache of files. Destroying it gives back the tasks that it has.
class Agent {
 public:
  struct Options {
    Nats::Options queue;
    // Default: the machine's name, and that of its GPU or else "cpu".
    std::string name;
    std::string kind;
    // Default: one for each GPU, or one.
    std::optional<int> slots;
    std::optional<std::filesystem::path> cache;
    int64_t cache_bytes = ChunkStore::kDefaultCapacity;
    std::vector<std::filesystem::path> data_roots;
    AgentSlot::Options slot;
  };

  // `on_refusal` is called, on another thread, if the server sends the agent away.
  static absl::StatusOr<std::unique_ptr<Agent>> Start(const Options& options,
                                                      std::function<void()> on_refusal);
  ~Agent();

  const v1::Host& host() const { return host_; }
  absl::Status refusal();

  // Takes no more tasks, and gives those under way up to `patience` to end.
  void Drain(std::chrono::duration<double> patience);

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Held {
    WorkQueue::Lease lease;
    v1::Progress progress;
    std::optional<v1::Report> fault;
    std::stop_source stop;
    bool is_unwanted = false;
  };
  struct Obstacle {
    std::string reason;
    Clock::time_point seen;
  };

  Agent(std::unique_ptr<Nats> nats, Survey survey, std::function<void()> on_refusal)
      : nats_(std::move(nats)),
        queue_(*nats_),
        host_(std::move(survey.host)),
        gpu_backends_(std::move(survey.gpu_backends)),
        on_refusal_(std::move(on_refusal)) {}

  Receipt Hear(const Call& call);
  void Announce();
  void Beat(const std::stop_token& stop);
  void Work(int runner, const std::stop_token& stop);
  // Which of `slots_` the runner would use for the lane; none if the lane is for another's GPU.
  std::optional<int> SlotFor(const Needs& needs, int runner) const;
  bool CanServe(const Needs& needs, int slot);
  void Carry(const WorkQueue::Lease& lease, int slot, const std::stop_token& stop);
  bool IsForOthers(const Needs& needs) const;
  // Needs `mutex_` held. Empty if there is none, as far as is known.
  std::string ReasonToDecline(const Needs& needs) const;

  const std::unique_ptr<Nats> nats_;
  const WorkQueue queue_;
  const v1::Host host_;
  const std::vector<std::string> gpu_backends_;
  const std::function<void()> on_refusal_;
  const int64_t started_ = std::chrono::duration_cast<std::chrono::microseconds>(
                               std::chrono::system_clock::now().time_since_epoch())
                               .count();
  std::optional<StateFolder> folder_;
  std::unique_ptr<ChunkStore> cache_;
  // A thread runs each of the first `host_.slots()`. If there are more GPUs, each has a slot too,
  // which those threads use only for a task that asks for that GPU.
  std::deque<AgentSlot> slots_;

  // Held during an announcement, so that an older answer never overrides a newer.
  std::mutex announcing_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Call call_;
  int64_t calls_ = 0;
  // By lane and slot: what came of starting its sides.
  std::map<std::pair<std::string, int>, Obstacle> obstacles_;
  std::list<Held> held_;
  // Until a server has answered, its protocol is unknown.
  bool is_admitted_ = false;
  bool is_drained_ = false;
  bool is_suspect_ = false;
  bool is_leaving_ = false;
  absl::Status refusal_;

  std::vector<std::jthread> threads_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_AGENT_H_
