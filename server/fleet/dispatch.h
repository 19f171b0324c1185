#ifndef ZOOPARITY_SERVER_FLEET_DISPATCH_H_
#define ZOOPARITY_SERVER_FLEET_DISPATCH_H_

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "server/fleet/parts.h"
#include "server/fleet/roster.h"
#include "server/fleet/task_board.h"
#include "server/runs/dispatcher.h"
#include "server/runs/run_store.h"

namespace zooparity::fleet {

// One run on its way through the fleet: it posts the run's parts, waits for them and merges their
// reports. A part has the same name after a restart, so none that is stored runs again.
class Dispatch {
 public:
  struct Run {
    std::string id;
    // As it was submitted, with its seed and hosts.
    v1::Comparison request;
    // The same with its defaults.
    v1::Comparison whole;
    // Of each part, but for its host and GPU.
    Needs needs;
    std::stop_token stop;
    Dispatcher::OnProgress on_progress;
  };

  Dispatch(Run run, TaskBoard& board, const Roster& roster, RunStore& store)
      : run_(std::move(run)), board_(board), roster_(roster), store_(store) {}

  absl::StatusOr<v1::Report> Execute();

 private:
  struct Part {
    std::string name;
    v1::Comparison request;
    std::optional<int> gpu;
  };
  using Arrivals = std::vector<std::optional<Outcome>>;

  absl::StatusOr<v1::Report> OverSeeds();
  absl::StatusOr<v1::Report> OnEachHost();
  absl::StatusOr<std::vector<Trial>> RunOnEachTarget();
  void Rerun(std::vector<Trial>& trials);
  Part PartFor(const Target& target, size_t run) const;

  // Waits for them all, or for fewer if `is_enough`, or until the run is stopped.
  Arrivals Await(std::vector<Part> parts,
                 const std::function<bool(const Arrivals&)>& is_enough = nullptr);
  void TakeReproducers(const std::string& prefix, Outcome& outcome);
  void SaveReproducers(v1::Report& report) const;

  const Run run_;
  TaskBoard& board_;
  const Roster& roster_;
  RunStore& store_;
  // Of all parts, by names that are unique in the run.
  std::map<std::string, std::string> reproducers_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_DISPATCH_H_
