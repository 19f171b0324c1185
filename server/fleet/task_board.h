#ifndef ZOOPARITY_SERVER_FLEET_TASK_BOARD_H_
#define ZOOPARITY_SERVER_FLEET_TASK_BOARD_H_

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <thread>

#include "server/fleet/nats.h"
#include "server/fleet/roster.h"
#include "server/fleet/work_queue.h"

namespace zooparity::fleet {

// The tasks that the server waits for. It keeps them in JetStream, calls the agents to them, and
// gives up on those that none can serve. Thread-safe.
class TaskBoard {
 public:
  // What the thread of one run waits on. Only the board changes it.
  class Watch {
    friend class TaskBoard;
    std::condition_variable_any changed_;
    std::map<std::string, Outcome> outcomes_;
    std::optional<Announcement::Work> work_;
  };
  struct News {
    // By task.
    std::map<std::string, Outcome> outcomes;
    std::optional<Announcement::Work> work;
  };

  // `nats` and `roster` must outlive it.
  TaskBoard(const Nats& nats, Roster& roster, Roster::Seconds lease);

  // `watch` must be withdrawn before it goes.
  void Post(Task task, Needs needs, Watch& watch);
  void Withdraw(const Watch& watch);
  // Empty only if it was stopped.
  News Await(Watch& watch, const std::stop_token& stop);

  // These two return whether the task is on the board.
  bool Show(const std::string& host, Announcement::Work work);
  bool Complete(const std::string& task, Outcome outcome);

  // Why tasks do not reach the agents, if they do not.
  absl::Status health() const;

 private:
  struct Posted {
    Task task;
    Needs needs;
    std::string lane;
    Watch* watch;
    bool is_queued = false;
    // An agent that is drained declines the lane, and still finishes what it has.
    std::chrono::steady_clock::time_point worked_on;
    std::string last_news;
  };
  using Lock = std::unique_lock<std::mutex>;

  void Keep(const std::stop_token& stop);
  absl::Status QueueNew();
  void NoteQueueing(const absl::Status& queued);
  void CallAgents();
  void GiveUpOnUnservable();
  // These need `mutex_` held.
  std::list<Posted>::iterator Find(const std::string& task);
  std::list<Posted>::iterator Finish(std::list<Posted>::iterator posted, Outcome outcome);

  const Nats& nats_;
  const WorkQueue queue_;
  Roster& roster_;
  const Roster::Seconds lease_;
  // Only the keeper uses it.
  std::set<std::string> open_lanes_;

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  bool has_new_ = false;
  absl::Status queueing_;
  // Oldest first.
  std::list<Posted> tasks_;
  std::jthread keeper_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_TASK_BOARD_H_
