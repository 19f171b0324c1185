#ifndef ZOOPARITY_SERVER_FLEET_ROSTER_H_
#define ZOOPARITY_SERVER_FLEET_ROSTER_H_

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/fleet/roster_store.h"
#include "zooparity/fleet.pb.h"

namespace zooparity::fleet {

// Every host that has joined the fleet. None is forgotten, so that a run on each host misses none.
// Thread-safe.
class Roster {
 public:
  using Seconds = std::chrono::duration<double>;

  // A host is up for `lease` after it spoke, and is waited for until `patience` has passed.
  Roster(Seconds lease, Seconds patience, std::unique_ptr<RosterStore> store)
      : lease_(lease), patience_(patience), store_(std::move(store)) {}
  absl::Status Load();

  // All but which tasks are unwanted.
  Instructions Hear(const Announcement& announcement);
  // While NATS is away, a host's silence means nothing.
  void NoteDeafness();

  // An error, with each host's reason, once it is certain that none will take this lane.
  absl::Status CheckServable(const Needs& needs) const;

  // The hosts as they are now, with their losses marked.
  std::vector<v1::Host> List() const;
  // The hosts with all that they have had, and whether they are up.
  KnownHosts Known() const;

  // To resume a host that is up, and neither drained nor suspect, is to accept what it has lost.
  absl::StatusOr<v1::Host> Drain(const std::string& name, bool resume);
  void Count(const std::string& run_id, const v1::HostResult& result);

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    // What is saved. See KnownHosts.
    v1::Host known;
    // These three are since the server started.
    Announcement last;
    std::optional<Clock::time_point> heard;
    std::map<std::string, int64_t> runs;

    bool SpokeWithin(Seconds span) const { return heard && Clock::now() - *heard < span; }
  };

  // These need `mutex_` held.
  v1::Host Describe(const Entry& entry) const;
  KnownHosts Snapshot() const;
  absl::Status Save();

  const Seconds lease_;
  const Seconds patience_;
  const std::unique_ptr<RosterStore> store_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> gpu_backends_;
  bool is_saved_ = true;
  Clock::time_point listening_since_ = Clock::now();
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_ROSTER_H_
