#ifndef ZOOPARITY_SERVER_FLEET_FLEET_H_
#define ZOOPARITY_SERVER_FLEET_FLEET_H_

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "server/fleet/nats.h"
#include "server/fleet/roster.h"
#include "server/fleet/task_board.h"
#include "server/runs/chunk_store.h"
#include "server/runs/dispatcher.h"
#include "server/runs/run_store.h"

namespace zooparity::fleet {

// The server's end of a fleet. Delivery is at least once; the first outcome of a task is stored
// before its agent is let go, and any later one is dropped.
class Fleet final : public Dispatcher {
 public:
  struct Options {
    Nats::Options queue;
    // A task goes to another agent when its own has been silent for so long.
    Roster::Seconds lease{30};
    // How long a run waits for an agent that may be starting.
    Roster::Seconds agent_wait{30};
  };

  // `store` and `chunks` must outlive it.
  static absl::StatusOr<std::unique_ptr<Fleet>> Open(const Options& options, RunStore& store,
                                                     ChunkStore& chunks);

  absl::Status ChooseHosts(v1::Comparison& request) override;
  absl::StatusOr<v1::Report> Execute(const std::string& run_id, const v1::Comparison& request,
                                     Job job, const std::stop_token& stop,
                                     const OnProgress& on_progress) override;

  v1::ListHostsResponse ListHosts() const;
  Roster& roster() { return roster_; }
  // Unavailable, with the reason, while runs cannot reach the agents.
  absl::Status health() const { return board_.health(); }

 private:
  Fleet(const Options& options, std::unique_ptr<Nats> nats, RunStore& store, ChunkStore& chunks);

  absl::Status Listen();
  Instructions Hear(const Announcement& announcement);
  Receipt Receive(const Piece& piece);
  Piece Give(Piece wanted) const;
  bool IsWanted(const std::string& task) const;

  const std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  const std::unique_ptr<Nats> nats_;
  RunStore& store_;
  ChunkStore& chunks_;
  Roster roster_;
  TaskBoard board_;
  // By sender: the task, and its outcome so far. Only Receive uses it.
  std::map<std::string, std::pair<std::string, std::string>> arriving_;
  std::vector<std::jthread> listeners_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_FLEET_H_
