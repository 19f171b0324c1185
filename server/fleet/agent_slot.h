#ifndef ZOOPARITY_SERVER_FLEET_AGENT_SLOT_H_
#define ZOOPARITY_SERVER_FLEET_AGENT_SLOT_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "server/runs/run_host.h"
#include "zooparity/fleet.pb.h"

namespace zooparity::fleet {

// The place for one run at a time on an agent's machine: its workers, and its GPU if it has one.
// One thread at a time.
class AgentSlot {
 public:
  struct Options {
    std::vector<std::filesystem::path> library_roots;
    RunHost::Options host;
    // Planted in every run, to try the fleet's alarms.
    std::vector<std::string> inject;
  };

  // Its workers see no GPU but `gpu`, so that is the one which a side's `device=0` means.
  AgentSlot(const Options& options, const FileSources& files, std::optional<int> gpu);

  // Why one of the sides does not start here; empty if all do.
  std::string ObstacleTo(const google::protobuf::RepeatedPtrField<std::string>& sides);

  absl::Status Run(v1::Comparison request, const std::stop_token& stop, Sinks sinks,
                   Outcome& outcome);

  // Ends its idle workers, which frees their memory.
  void Vacate() { pool_.EndIdle(); }

 private:
  const std::vector<std::string> inject_;
  WorkerPool pool_;
  const RunHost host_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_AGENT_SLOT_H_
